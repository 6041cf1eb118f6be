#pragma once

#include <string>

#include "daemon/base/files.h"
#include "daemon/base/status.h"

namespace anelmd {

struct Activation {
  std::string manager;  // "launchd" or "systemd"
  UniqueFd socket;      // none if this process was not started through a socket
};

// Takes the socket that the service manager passed, and removes the variables that announce it.
// Fails if there are several. Call it once, before any thread is started.
absl::StatusOr<Activation> TakeActivation();

}  // namespace anelmd
