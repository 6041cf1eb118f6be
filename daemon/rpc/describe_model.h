#pragma once

#include "anelm/v1/model.pb.h"
#include "daemon/loader/model.h"
#include "daemon/rpc/services.h"

namespace anelmd {

// Fills in `out`, with the model's residency if it is loaded.
void DescribeModel(const Core& core, const ModelSummary& model, anelm::v1::Model& out);

}  // namespace anelmd
