#pragma once

#include <string_view>

#include "daemon/base/status.h"
#include "daemon/chat/requests.h"
#include "daemon/engine/sampler.h"
#include "daemon/loader/model.h"

// Some bundles give only their likeliest token, so whatever needs the other logits is refused.
namespace anelmd {

inline bool IsGreedyOnly(const ModelSummary& model) { return model.bundle && model.bundle->argmax; }

// CAPABILITY_MISSING, for such a model.
absl::Status NeedsLogits(const ModelSummary& model, std::string_view feature);

// OK for any other model. A reply is `guided` if some tokens are ruled out at some places.
absl::Status CheckSuitsGreedyOnly(const ModelSummary& model, const GenerateRequest& request,
                                  const SamplingSettings& sampling, bool guided);

}  // namespace anelmd
