#pragma once

#include <string>

#include "anelm/error.h"

namespace anelm_tools {

// A fault in what the user supplied, reported as the daemon would report it.
inline anelm::Error BadInput(const std::string& message) {
  return {anelm::Code::kInvalidArgument, anelm::Reason::kInvalidRequest, message};
}

inline anelm::Error IoFailure(const std::string& message) {
  return {anelm::Code::kFailedPrecondition, anelm::Reason::kIoFailed, message};
}

}  // namespace anelm_tools
