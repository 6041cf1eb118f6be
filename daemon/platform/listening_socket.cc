#include "daemon/platform/listening_socket.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "daemon/platform/folders.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

// macOS cannot set these flags as it makes the descriptor.
UniqueFd Prepare(int fd) {
  if (fd >= 0) {
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    fcntl(fd, F_SETFL, O_NONBLOCK);
  }
  return UniqueFd(fd);
}

// Calls `bind` or `connect` on a new socket. If either step fails, the result is empty and errno
// says why.
UniqueFd NewSocket(const fs::path& path, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address = {};
  address.sun_family = AF_UNIX;
  path.native().copy(address.sun_path, kMaxSocketPathBytes);
  UniqueFd fd = Prepare(socket(AF_UNIX, SOCK_STREAM, 0));
  if (fd.valid() && attach(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0) {
    const int error = errno;
    fd.Reset();
    errno = error;
  }
  return fd;
}

absl::Status InUseError(const fs::path& path) {
  return Error(Reason::kIoFailed,
               "another daemon is already running on {}; use that one, stop it, or choose another "
               "path with --socket",
               path.string());
}

absl::Status CheckSocketOrAbsent(const fs::path& path) {
  struct stat info = {};
  if (lstat(path.c_str(), &info) != 0 || S_ISSOCK(info.st_mode)) return absl::OkStatus();
  return Error(Reason::kIoFailed,
               "{} exists and is not a socket; move it, or choose another path with --socket",
               path.string());
}

absl::StatusOr<UniqueFd> Lock(const fs::path& socket_path) {
  const fs::path path = socket_path.native() + ".lock";
  UniqueFd lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!lock.valid()) return FileError("open", path, errno);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    return errno == EWOULDBLOCK ? InUseError(socket_path) : FileError("lock", path, errno);
  }
  return lock;
}

// Holding the lock is not proof enough: another program, or launchd, may be the one listening.
absl::Status RemoveIfStale(const fs::path& path) {
  if (NewSocket(path, connect).valid() || errno == EAGAIN) return InUseError(path);
  if (errno == ENOENT) return absl::OkStatus();
  if (errno != ECONNREFUSED) return FileError("check the socket", path, errno);
  if (unlink(path.c_str()) != 0) return FileError("remove the stale socket", path, errno);
  return absl::OkStatus();
}

std::optional<int> SocketOption(const UniqueFd& socket, int option) {
  int value = 0;
  socklen_t size = sizeof(value);
  if (getsockopt(socket.get(), SOL_SOCKET, option, &value, &size) != 0) return std::nullopt;
  return value;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ListeningSocket>> ListeningSocket::Open(const fs::path& path,
                                                                       mode_t mode) {
  if (path.native().size() > kMaxSocketPathBytes) {
    return Error(Reason::kInvalidRequest,
                 "the socket path {} is too long: it has {} bytes and the limit is {}; choose a "
                 "shorter one with --socket or ANELM_SOCKET",
                 path.string(), path.native().size(), kMaxSocketPathBytes);
  }
  RETURN_IF_ERROR(MakeFolders(path.parent_path(), (mode & 077) == 0 ? 0700 : 0755));
  RETURN_IF_ERROR(CheckSocketOrAbsent(path));
  ASSIGN_OR_RETURN(UniqueFd lock, Lock(path));
  RETURN_IF_ERROR(RemoveIfStale(path));

  UniqueFd fd = NewSocket(path, bind);
  struct stat info = {};
  if (!fd.valid() || lstat(path.c_str(), &info) != 0) return FileError("listen on", path, errno);
  std::unique_ptr<ListeningSocket> result(
      new ListeningSocket(path, FileId(info.st_dev, info.st_ino), std::move(lock), std::move(fd)));
  // Nobody can connect before listen(), so the mode is in force for the first client.
  if (chmod(path.c_str(), mode) != 0 || listen(result->fd(), SOMAXCONN) != 0) {
    return FileError("listen on", path, errno);
  }
  return result;
}

absl::StatusOr<std::unique_ptr<ListeningSocket>> ListeningSocket::Adopt(UniqueFd socket) {
  sockaddr_un address = {};
  socklen_t size = sizeof(address);
  // Only such a socket says who calls, and has a mode. macOS will not say whether one listens.
  if (getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0 ||
      address.sun_family != AF_UNIX || address.sun_path[0] == '\0' ||
      SocketOption(socket, SO_TYPE) != SOCK_STREAM || SocketOption(socket, SO_ACCEPTCONN) == 0) {
    return Error(Reason::kInvalidRequest,
                 "the service manager passed something other than a listening Unix stream socket "
                 "with a path; run anelmctl service install again");
  }
  const std::string path(address.sun_path, strnlen(address.sun_path, sizeof(address.sun_path)));
  return std::unique_ptr<ListeningSocket>(
      new ListeningSocket(path, std::nullopt, UniqueFd(), Prepare(socket.Release())));
}

ListeningSocket::~ListeningSocket() {
  struct stat info = {};
  if (id_ && lstat(path_.c_str(), &info) == 0 && FileId(info.st_dev, info.st_ino) == id_) {
    unlink(path_.c_str());
  }
}

absl::StatusOr<UniqueFd> ListeningSocket::Accept() {
  while (true) {
    UniqueFd connection = Prepare(accept(socket_.get(), nullptr, nullptr));
    if (connection.valid() || errno == EAGAIN) return connection;
    if (errno != EINTR && errno != ECONNABORTED) {
      return Error(Reason::kIoFailed, "cannot accept a connection: {}", ErrnoText(errno));
    }
  }
}

}  // namespace anelmd
