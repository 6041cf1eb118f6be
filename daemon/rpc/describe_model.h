#pragma once

#include <vector>

#include "anelm/v1/model.pb.h"
#include "daemon/loader/model.h"
#include "daemon/rpc/services.h"

namespace anelmd {

// The loaded models that `caller` may list. A folder's path may be another user's business, so
// those are only the ones that the caller could name.
std::vector<LoadedModel> ListLoaded(const Core& core, const Caller& caller);

// Whether requests for `model` are served by this copy.
bool Serves(const Core& core, const LoadedModel& loaded, const ModelSummary& model);

// Fills in `out`, with the model's residency if it is loaded.
void DescribeModel(const Core& core, const ModelSummary& model, anelm::v1::Model& out);

}  // namespace anelmd
