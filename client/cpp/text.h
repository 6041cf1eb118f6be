#pragma once

#include <string>
#include <string_view>

namespace anelm::internal {

// A copy of `text`. Throws kInvalidRequest, naming `what` and the byte, unless it is UTF-8:
// protobuf would send it all the same, and the daemon could not parse the request.
std::string Utf8(std::string_view text, std::string_view what);

}  // namespace anelm::internal
