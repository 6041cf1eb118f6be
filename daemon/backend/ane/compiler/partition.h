#pragma once

#include <vector>

#include "daemon/backend/ane/compiler/constants.h"
#include "daemon/backend/ane/compiler/plan.h"
#include "daemon/base/status.h"

// Cutting a model into programs that the device accepts.
namespace anelmd::ane {

// MODEL_UNSUPPORTED if no cut could make the model fit.
absl::Status CheckModelFits(const ModelSpec& spec, Chip chip);

// The cuts hold for both forms and every shape.
absl::StatusOr<std::vector<DecoderConstants>> CutLayers(const ModelPlan& plan);

std::vector<HeadConstants> CutHead(const ModelPlan& plan);

}  // namespace anelmd::ane
