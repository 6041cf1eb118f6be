#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace anelmd {

// Rotary position embedding. Element i of a head pairs with element i + head_dim / 2.
struct RopeSpec {
  // Radians per position for each of the head_dim / 2 pairs, with any scaling applied.
  std::vector<float> inverse_frequencies;
  // Multiplies each cosine and sine. Only YaRN sets it.
  float attention_factor = 1.0F;
};

// The shape of a decoder: pre-norm RMSNorm, grouped-query attention and a SwiGLU feed-forward.
// A spec that was read from a file has positive sizes, an even head_dim, and `heads` a multiple
// of `kv_heads`; the element count of each of its matrices fits an int.
struct ModelSpec {
  std::string architecture;  // "llama", "mistral", "qwen2" or "qwen3"
  int vocab_size = 0;        // rows of the embedding, which may exceed the tokenizer's count
  int hidden_size = 0;
  int ffn_size = 0;
  int layers = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int context_length = 0;
  float norm_epsilon = 0.0F;
  bool tied_head = false;
  bool qkv_bias = false;
  bool attention_output_bias = false;
  bool ffn_bias = false;
  bool qk_norm = false;  // RMSNorm over each query and key head, before RoPE
  // For each layer, how many positions a token sees, itself included; 0 is all of them.
  std::vector<int> sliding_windows;
  RopeSpec rope;
};

// A tied head is counted once.
int64_t CountParameters(const ModelSpec& spec);

}  // namespace anelmd
