#include <sys/socket.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>

#include "daemon/platform/peer.h"

namespace anelmd {
namespace {

std::filesystem::path ExecutableOf(int pid) {
  std::error_code unknown;
  std::string path = std::filesystem::read_symlink(fmt::format("/proc/{}/exe", pid), unknown);
  // A program that was upgraded while it runs is still the same app.
  constexpr std::string_view kReplaced = " (deleted)";
  if (path.ends_with(kReplaced)) path.resize(path.size() - kReplaced.size());
  return path;
}

}  // namespace

absl::StatusOr<Peer> IdentifyPeer(int socket) {
  ucred credentials = {};
  socklen_t size = sizeof(credentials);
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) {
    return Error(Reason::kIoFailed, "cannot tell who connected: {}", ErrnoText(errno));
  }
  return Peer{credentials.uid, credentials.pid, ExecutableOf(credentials.pid)};
}

}  // namespace anelmd
