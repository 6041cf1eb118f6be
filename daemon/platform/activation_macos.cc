#include <launch.h>

#include <cerrno>
#include <cstdlib>
#include <vector>

#include "daemon/platform/activation.h"

namespace anelmd {

absl::StatusOr<Activation> TakeActivation() {
  int* descriptors = nullptr;
  size_t count = 0;
  const int error = launch_activate_socket("Listeners", &descriptors, &count);
  // Not a launchd job, or one without that socket.
  if (error == ESRCH || error == ENOENT) return Activation();
  if (error != 0) {
    return Error(Reason::kIoFailed,
                 "cannot get the socket from launchd: {}; run anelmctl service install again",
                 ErrnoText(error));
  }
  std::vector<UniqueFd> sockets(descriptors, descriptors + count);
  std::free(descriptors);
  if (sockets.size() != 1) {
    return Error(Reason::kInvalidRequest,
                 "launchd passed {} sockets and the daemon serves one; give Listeners a single "
                 "SockPathName",
                 sockets.size());
  }
  return Activation{"launchd", std::move(sockets.front())};
}

}  // namespace anelmd
