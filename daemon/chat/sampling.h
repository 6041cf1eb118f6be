#pragma once

#include "daemon/base/status.h"
#include "daemon/chat/requests.h"
#include "daemon/engine/sampler.h"
#include "daemon/loader/model.h"

namespace anelmd {

// The model's own settings where its files give them, and ours elsewhere.
SamplingSettings DefaultSampling(const GenerationDefaults& defaults);

// The request's settings over the defaults, with a random seed if it has none. INVALID_REQUEST
// names a value that is out of range.
absl::StatusOr<SamplingSettings> ResolveSampling(const SamplingRequest& request,
                                                 const ModelSummary& model);

}  // namespace anelmd
