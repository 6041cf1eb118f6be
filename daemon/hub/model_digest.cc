#include "daemon/hub/model_digest.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "daemon/base/units.h"
#include "daemon/hub/digest.h"

namespace anelmd {
namespace {

std::string ShapeOf(const ModelSpec& spec) {
  // Few digits, since the last ones depend on the machine's pow() and log().
  std::string shape = fmt::format("{} {} {} {:.3e} {:.3e}", spec.heads, spec.kv_heads,
                                  spec.head_dim, spec.norm_epsilon, spec.rope.attention_factor);
  for (const float value : spec.rope.inverse_frequencies) shape += fmt::format(" {:.3e}", value);
  for (const int window : spec.sliding_windows) shape += fmt::format(" {}", window);
  return shape;
}

std::vector<const Tensor*> BodyOf(const ModelWeights& weights) {
  std::vector<const Tensor*> tensors = {&weights.embedding, &weights.final_norm};
  const auto add = [&tensors](const std::optional<Tensor>& tensor) {
    if (tensor) tensors.push_back(&*tensor);
  };
  for (const LayerWeights& layer : weights.layers) {
    tensors.insert(tensors.end(), {&layer.attention_norm, &layer.ffn_norm});
    add(layer.query_norm);
    add(layer.key_norm);
    for (const Linear* linear : {&layer.query, &layer.key, &layer.value, &layer.attention_output,
                                 &layer.gate, &layer.up, &layer.down}) {
      tensors.push_back(&linear->weight);
      add(linear->bias);
    }
  }
  return tensors;
}

}  // namespace

absl::StatusOr<std::string> DigestOfDecoder(const ModelSpec& spec, const ModelWeights& weights,
                                            const Cancellation& cancellation) {
  Digest digest(EVP_sha256());
  digest.Add(ShapeOf(spec));
  std::string buffer;
  for (const Tensor* tensor : BodyOf(weights)) {
    digest.Add(fmt::format("\n{} {} {} {}\n", TraitsOf(tensor->type).name, tensor->rows,
                           tensor->columns, tensor->paired_head));
    for (int64_t done = 0; done < tensor->bytes(); done += kMiB) {
      RETURN_IF_ERROR(cancellation.Check());
      buffer.resize(std::min(kMiB, tensor->bytes() - done));
      RETURN_IF_ERROR(
          tensor->source->ReadAt(tensor->offset + done, std::as_writable_bytes(std::span(buffer))));
      digest.Add(buffer);
    }
  }
  return digest.Finish();
}

std::string DigestOfText(std::string_view text) {
  Digest digest(EVP_sha256());
  digest.Add(text);
  return digest.Finish();
}

}  // namespace anelmd
