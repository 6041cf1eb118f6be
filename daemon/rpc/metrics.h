#pragma once

#include <string>

#include "daemon/rpc/call_runner.h"
#include "daemon/rpc/services.h"

namespace anelmd {

// The work done for every user, with each app's KV memory filled in.
WorkDone WorkWithMemory(const Core& core);

// In Prometheus's text format. It tells of every user, so it is for admins.
std::string MetricsText(const Core& core, const CallCounts& calls);

}  // namespace anelmd
