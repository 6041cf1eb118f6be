#include "daemon/model/spec.h"

namespace anelmd {

int64_t CountParameters(const ModelSpec& spec) {
  const int64_t hidden = spec.hidden_size;
  const int64_t ffn = spec.ffn_size;
  const int64_t query = int64_t{spec.heads} * spec.head_dim;
  const int64_t key = int64_t{spec.kv_heads} * spec.head_dim;

  int64_t layer = 2 * hidden * (query + key) + 3 * hidden * ffn + 2 * hidden;
  if (spec.qkv_bias) layer += query + 2 * key;
  if (spec.attention_output_bias) layer += hidden;
  if (spec.ffn_bias) layer += 2 * ffn + hidden;
  if (spec.qk_norm) layer += 2 * spec.head_dim;
  return spec.layers * layer + (spec.tied_head ? 1 : 2) * hidden * spec.vocab_size + hidden;
}

}  // namespace anelmd
