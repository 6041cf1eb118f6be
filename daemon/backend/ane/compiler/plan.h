#pragma once

#include <array>
#include <memory>
#include <vector>

#include "daemon/backend/ane/compiler/chip.h"
#include "daemon/backend/ane/compiler/matrix.h"
#include "daemon/base/cancel.h"
#include "daemon/base/progress.h"
#include "daemon/model/spec.h"
#include "daemon/model/weights.h"

// How each of a model's tensors goes to the device. Vectors are held whole, and are empty where
// the model has none.
namespace anelmd::ane {

struct LinearPlan {
  std::shared_ptr<const Matrix> matrix;
  std::vector<float> bias;
};

struct LayerPlan {
  std::vector<float> attention_norm, query_norm, key_norm, ffn_norm;
  LinearPlan query, key, value, attention_output, gate, up, down;
};

struct ModelPlan {
  ModelSpec spec;
  Chip chip = Chip::kM1;
  // The device's residual stream is the model's times this power of two. The norms cancel it.
  float residual_scale = 1;
  std::vector<LayerPlan> layers;
  std::vector<float> final_norm;
  LinearPlan head;
};

absl::StatusOr<ModelPlan> PlanModel(const ModelSpec& spec, const ModelWeights& weights, Chip chip,
                                    WeightFormat format, const ProgressCallback& progress,
                                    const Cancellation& cancellation);

// With the right sizes, and no values.
ModelPlan PlanWithoutWeights(const ModelSpec& spec, Chip chip, WeightFormat format);

// `weights`, with each matrix as the plan has it.
ModelWeights WithEffectiveMatrices(const ModelPlan& plan, ModelWeights weights);

std::array<int64_t, 3> CountBytesByFormat(const ModelPlan& plan);

}  // namespace anelmd::ane
