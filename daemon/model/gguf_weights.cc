#include "daemon/model/folder.h"
#include "daemon/model/gguf_file.h"

namespace anelmd {
namespace {

// Hands out each of a file's tensors once, and keeps the first failure.
class TensorPile {
 public:
  explicit TensorPile(const GgufFile& file) : file_(file.name()), left_(file.tensors()) {
    left_.erase("rope_freqs.weight");
  }

  Tensor Take(const std::string& name, int rows, int columns) {
    auto node = left_.extract(name);
    if (node.empty()) {
      if (status_.ok()) status_ = Damaged(file_, fmt::format("lacks the tensor {}", name));
      return {};
    }
    const Tensor& tensor = node.mapped();
    if (status_.ok() && (tensor.rows != rows || tensor.columns != columns)) {
      status_ = Damaged(file_, fmt::format("has the tensor {} as {} x {} where its metadata calls "
                                           "for {} x {}",
                                           name, tensor.rows, tensor.columns, rows, columns));
    }
    return tensor;
  }

  // A tensor that is left over would have changed the model's results.
  [[nodiscard]] absl::Status Finish() const {
    if (!status_.ok() || left_.empty()) return status_;
    return Error(Reason::kModelUnsupported,
                 "{} has the tensor {}, which is no part of the models that anelm knows; pick a "
                 "plain Llama, Mistral, Qwen2 or Qwen3 text model",
                 file_, QuoteName(left_.begin()->first));
  }

 private:
  const std::string& file_;
  std::map<std::string, Tensor> left_;
  absl::Status status_;
};

LayerWeights TakeLayer(TensorPile& pile, const ModelSpec& spec, int index) {
  const auto norm = [&](std::string_view name, int size) {
    return pile.Take(fmt::format("blk.{}.{}.weight", index, name), 1, size);
  };
  const auto linear = [&](std::string_view name, int outputs, int inputs, bool biased) {
    Linear taken{pile.Take(fmt::format("blk.{}.{}.weight", index, name), outputs, inputs), {}};
    if (biased) taken.bias = pile.Take(fmt::format("blk.{}.{}.bias", index, name), 1, outputs);
    return taken;
  };
  const int hidden = spec.hidden_size;
  const int query_size = spec.heads * spec.head_dim;
  const int key_size = spec.kv_heads * spec.head_dim;
  LayerWeights layer{
      .attention_norm = norm("attn_norm", hidden),
      .query = linear("attn_q", query_size, hidden, spec.qkv_bias),
      .key = linear("attn_k", key_size, hidden, spec.qkv_bias),
      .value = linear("attn_v", key_size, hidden, spec.qkv_bias),
      .attention_output = linear("attn_output", hidden, query_size, spec.attention_output_bias),
      .ffn_norm = norm("ffn_norm", hidden),
      .gate = linear("ffn_gate", spec.ffn_size, hidden, spec.ffn_bias),
      .up = linear("ffn_up", spec.ffn_size, hidden, spec.ffn_bias),
      .down = linear("ffn_down", hidden, spec.ffn_size, spec.ffn_bias)};
  if (spec.qk_norm) {
    layer.query_norm = norm("attn_q_norm", spec.head_dim);
    layer.key_norm = norm("attn_k_norm", spec.head_dim);
  }
  if (spec.architecture == "llama") {
    for (Linear* rotated : {&layer.query, &layer.key}) {
      rotated->weight.paired_head = spec.head_dim;
      if (rotated->bias) rotated->bias->paired_head = spec.head_dim;
    }
  }
  return layer;
}

}  // namespace

absl::StatusOr<ModelWeights> WeightsFromGguf(const GgufFile& file, const ModelSpec& spec) {
  TensorPile pile(file);
  ModelWeights weights{
      .embedding = pile.Take("token_embd.weight", spec.vocab_size, spec.hidden_size),
      .final_norm = pile.Take("output_norm.weight", 1, spec.hidden_size),
      .types_are_chosen = true};
  if (!spec.tied_head) weights.head = pile.Take("output.weight", spec.vocab_size, spec.hidden_size);
  weights.layers.reserve(spec.layers);
  for (int index = 0; index < spec.layers; ++index) {
    weights.layers.push_back(TakeLayer(pile, spec, index));
  }
  RETURN_IF_ERROR(pile.Finish());
  return weights;
}

}  // namespace anelmd
