#include <libproc.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "daemon/platform/peer.h"

namespace anelmd {

absl::StatusOr<Peer> IdentifyPeer(int socket) {
  uid_t uid = 0;
  gid_t gid = 0;
  if (getpeereid(socket, &uid, &gid) != 0) {
    return Error(Reason::kIoFailed, "cannot tell who connected: {}", ErrnoText(errno));
  }
  Peer peer = {.uid = uid};
  pid_t pid = 0;
  socklen_t size = sizeof(pid);
  // Unlike the uid, this is read from the live peer, and fails once that has gone.
  if (getsockopt(socket, SOL_LOCAL, LOCAL_PEERPID, &pid, &size) != 0) return peer;
  peer.pid = pid;
  std::array<char, PROC_PIDPATHINFO_MAXSIZE> path = {};
  if (proc_pidpath(pid, path.data(), path.size()) > 0) peer.executable = path.data();
  return peer;
}

}  // namespace anelmd
