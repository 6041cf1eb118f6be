#pragma once

#include "anelm/v1/admin.pb.h"
#include "daemon/rpc/services.h"

// The daemon's state, as far as `caller` may know it.
namespace anelmd {

void DescribeDaemon(const Core& core, const Caller& caller, anelm::v1::GetStatusResponse& out);
void DescribeRequests(const Core& core, const Caller& caller, anelm::v1::ListRequestsResponse& out);
void DescribeActivity(const Core& core, const Caller& caller, anelm::v1::GetActivityResponse& out);

}  // namespace anelmd
