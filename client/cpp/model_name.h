#pragma once

#include <string>
#include <string_view>

#include "anelm/call.h"

// A model's name as it is sent. A path is made absolute, since the daemon has another working
// directory.
namespace anelm::internal {

class Transport;

// Takes for a path only what is spelled as one.
std::string ResolvePlainPath(std::string_view model);

// Also takes for a path the name of a model that lies in the working directory, unless an alias has
// that name. Only then does it call the daemon.
std::string ResolveModel(Transport& transport, std::string_view model, const CallOptions& call);

}  // namespace anelm::internal
