#pragma once

#include <string_view>

namespace anelm {

// The SDK's release, such as "0.1.0". The daemon's is in DaemonStatus.
std::string_view Version();

}  // namespace anelm
