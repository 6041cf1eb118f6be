#pragma once

#include <vector>

#include "daemon/model/weights.h"
#include "tests/fuzz/fuzz.h"

namespace anelmd::fuzz {

// Whatever is accepted must lie within its file. Reads the last row of some tensors of each kind.
inline bool ReadWeights(const std::filesystem::path& path, const ModelSpec& spec) {
  const absl::StatusOr<ModelWeights> weights = OpenWeights(path, spec);
  if (!Accepted(weights.status())) return false;
  const LayerWeights& layer = weights->layers.back();
  for (const Tensor& tensor :
       {weights->embedding, weights->head.value_or(weights->final_norm), layer.query.weight,
        layer.key.bias.value_or(layer.ffn_norm), layer.gate.weight, layer.down.weight}) {
    ANELM_CHECK(tensor.offset >= 0 && tensor.offset + tensor.bytes() <= tensor.source->size());
    std::vector<float> row(tensor.columns);
    Accepted(tensor.ReadRows(tensor.rows - 1, row));
  }
  return true;
}

}  // namespace anelmd::fuzz
