#pragma once

#include <vector>

#include "anelm/v1/model.pb.h"
#include "daemon/loader/model.h"
#include "daemon/rpc/services.h"

namespace anelmd {

// The loaded models that `caller` may list. A folder's path may be another user's business, so
// only root and the daemon's own user see models from folders.
std::vector<LoadedModel> ListLoaded(const Core& core, const Caller& caller);

// Fills in `out`, with the model's residency if it is loaded.
void DescribeModel(const Core& core, const ModelSummary& model, anelm::v1::Model& out);

}  // namespace anelmd
