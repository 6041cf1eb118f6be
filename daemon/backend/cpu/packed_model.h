#pragma once

#include <memory>
#include <vector>

#include "daemon/backend/cpu/packed_matrix.h"
#include "daemon/base/cancel.h"
#include "daemon/base/progress.h"
#include "daemon/base/status.h"
#include "daemon/model/spec.h"
#include "daemon/model/weights.h"
#include "daemon/platform/memory.h"

namespace anelmd::cpu {

struct PackedLinear {
  PackedMatrix weight;
  std::vector<float> bias;  // empty, or one for each of the weight's padded rows
};

struct PackedLayer {
  std::vector<float> attention_norm, ffn_norm;
  std::vector<float> query_norm, key_norm;  // empty unless the spec has qk_norm
  // The query rows, then the key rows, then the value rows.
  PackedLinear qkv;
  PackedLinear attention_output;
  // 32 gate rows and their 32 up rows by turns, so that four panels make one block of `down`'s
  // input.
  PackedLinear gate_up;
  PackedLinear down;
};

// A model's weights as the CPU reads them. Immutable once packed.
struct PackedModel {
  ModelSpec spec;
  WeightFormat format = WeightFormat::kInt8;
  PackedLinear embedding;
  std::vector<PackedLayer> layers;
  std::vector<float> final_norm;
  PackedLinear head;  // shares the embedding's memory in a tied model
  PageBuffer memory;
};

struct PackOptions {
  bool int8 = true;  // else 16 bits: bf16 if every matrix is, otherwise fp16
  int threads = 1;
  int64_t max_bytes = INT64_MAX;
  ProgressCallback progress;  // may be empty
  const Cancellation* cancellation = nullptr;
};

// Reads every weight once. OUT_OF_MEMORY, before reading any, if they would pass `max_bytes`.
absl::StatusOr<std::shared_ptr<const PackedModel>> PackModel(const Kernels& kernels,
                                                             const ModelSpec& spec,
                                                             const ModelWeights& weights,
                                                             const PackOptions& options);

}  // namespace anelmd::cpu
