#pragma once

#include <string>
#include <string_view>

namespace anelm::internal {

// A copy of `text`. Throws kInvalidRequest, naming `what` and the byte, unless it is UTF-8:
// protobuf would send it all the same, and the daemon could not parse the request.
std::string Utf8(std::string_view text, std::string_view what);

// The name to send: a folder is made absolute, since the daemon has another working directory.
std::string ResolveModel(std::string_view model);

}  // namespace anelm::internal
