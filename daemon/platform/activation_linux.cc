#include <unistd.h>

#include <cstdlib>

#include "daemon/platform/activation.h"
#include "daemon/platform/environment.h"

namespace anelmd {

// The protocol is that of sd_listen_fds(3).
absl::StatusOr<Activation> TakeActivation() {
  constexpr int kFirstDescriptor = 3;
  const Environment environment = Environment::OfThisProcess();
  for (const char* name : {"LISTEN_PID", "LISTEN_PIDFDID", "LISTEN_FDS", "LISTEN_FDNAMES"}) {
    unsetenv(name);
  }
  const std::string count = environment.Get("LISTEN_FDS").value_or("0");
  // With another id, they were meant for an ancestor.
  if (environment.Get("LISTEN_PID") != std::to_string(getpid()) || count == "0") {
    return Activation();
  }
  if (count != "1") {
    return Error(Reason::kInvalidRequest,
                 "systemd passed {} sockets and the daemon serves one; give the socket unit a "
                 "single ListenStream",
                 count);
  }
  return Activation{"systemd", UniqueFd(kFirstDescriptor)};
}

}  // namespace anelmd
