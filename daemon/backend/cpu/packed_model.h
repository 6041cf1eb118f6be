#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "daemon/backend/cpu/packed_matrix.h"
#include "daemon/backend/cpu/weight_cache.h"
#include "daemon/base/cancel.h"
#include "daemon/base/progress.h"
#include "daemon/base/status.h"
#include "daemon/config/settings.h"
#include "daemon/model/spec.h"
#include "daemon/model/weights.h"

namespace anelmd::cpu {

struct PackedLinear {
  PackedMatrix weight;
  std::vector<float> bias;  // empty, or one for each of the weight's padded rows
};

struct PackedLayer {
  std::vector<float> attention_norm, ffn_norm;
  std::vector<float> query_norm, key_norm;  // empty unless the spec has qk_norm
  PackedLinear query, key, value, attention_output;
  PackedLinear gate, up, down;
};

// A model's weights as the CPU reads them. Immutable once packed.
struct PackedModel {
  ModelSpec spec;
  PackedLinear embedding;
  std::vector<PackedLayer> layers;
  std::vector<float> final_norm;
  PackedLinear head;  // shares the embedding's memory in a tied model
  InputForms input_forms;
  PackedBytes memory;

  std::string format_name;  // that of most of the layers' weights
  std::vector<std::pair<std::string, int64_t>> bytes_by_format;
};

struct PackOptions {
  // For tensors of floats. kAuto is int8, or their own type if that was chosen.
  WeightsChoice weights = WeightsChoice::kAuto;
  int threads = 1;
  int64_t max_bytes = INT64_MAX;
  ProgressCallback progress;  // may be empty
  const Cancellation* cancellation = nullptr;
  WeightCache* cache = nullptr;  // serves only tensors whose source has an Origin
};

// The memory that PackModel() would take. It reads nothing.
int64_t PackedSize(const ModelWeights& weights, WeightsChoice choice);

// Reads every weight once, or maps what the cache has. OUT_OF_MEMORY, before reading any, if they
// would pass `max_bytes`.
absl::StatusOr<std::shared_ptr<const PackedModel>> PackModel(const Kernels& kernels,
                                                             const ModelSpec& spec,
                                                             const ModelWeights& weights,
                                                             const PackOptions& options);

}  // namespace anelmd::cpu
