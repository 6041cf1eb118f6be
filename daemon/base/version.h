#pragma once

#include <string_view>

namespace anelmd {

// The release's version, such as "0.1.0".
std::string_view Version();

}  // namespace anelmd
