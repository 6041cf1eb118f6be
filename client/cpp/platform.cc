#include "client/cpp/platform.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>

namespace anelm::internal {
namespace {

constexpr size_t kPasswdBufferBytes = 16384;

std::optional<uid_t> UidOf(const char* account) {
  std::vector<char> buffer(kPasswdBufferBytes);
  passwd entry{};
  passwd* found = nullptr;
  getpwnam_r(account, &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr) return std::nullopt;
  return found->pw_uid;
}

}  // namespace

std::string HomeFolder() {
  if (const char* home = std::getenv("HOME"); home != nullptr && *home != '\0') return home;
  std::vector<char> buffer(kPasswdBufferBytes);
  passwd entry{};
  passwd* found = nullptr;
  getpwuid_r(geteuid(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_dir : "";
}

#ifdef __APPLE__

std::string UserFolder() {
  const std::string home = HomeFolder();
  return home.empty() ? "" : home + "/Library/Application Support/anelm";
}

std::vector<std::string> DefaultSockets() {
  std::vector<std::string> sockets;
  if (const std::string own = UserFolder(); !own.empty()) {
    sockets.push_back(own + "/anelm.sock");
  }
  sockets.emplace_back("/var/run/anelm.sock");
  return sockets;
}

std::optional<uid_t> ServiceAccountUid() { return UidOf("_anelm"); }

int NewUnixSocket() {
  const int fd = socket(AF_UNIX, SOCK_STREAM, 0);
  if (fd < 0) return fd;
  fcntl(fd, F_SETFD, FD_CLOEXEC);
  // gRPC sets this only on the sockets that it opens itself.
  const int on = 1;
  setsockopt(fd, SOL_SOCKET, SO_NOSIGPIPE, &on, sizeof on);
  return fd;
}

std::optional<uid_t> PeerUid(int fd) {
  uid_t uid = 0;
  gid_t gid = 0;
  if (getpeereid(fd, &uid, &gid) != 0) return std::nullopt;
  return uid;
}

#else

std::string UserFolder() {
  const std::string home = HomeFolder();
  return home.empty() ? "" : home + "/.local/state/anelm";
}

std::vector<std::string> DefaultSockets() {
  std::vector<std::string> sockets;
  if (const char* folder = std::getenv("XDG_RUNTIME_DIR"); folder != nullptr && *folder != '\0') {
    sockets.push_back(std::string(folder) + "/anelm/anelm.sock");
  }
  if (const std::string own = UserFolder(); !own.empty()) {
    sockets.push_back(own + "/anelm.sock");
  }
  sockets.emplace_back("/run/anelm/anelm.sock");
  return sockets;
}

std::optional<uid_t> ServiceAccountUid() { return UidOf("anelm"); }

int NewUnixSocket() { return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0); }

std::optional<uid_t> PeerUid(int fd) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return peer.uid;
}

#endif

}  // namespace anelm::internal
