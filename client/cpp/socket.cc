#include "client/cpp/socket.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "anelm/error.h"
#include "client/cpp/platform.h"

namespace anelm::internal {
namespace {

constexpr size_t kMaxPathBytes = sizeof(sockaddr_un::sun_path) - 1;
// anelmd keeps to macOS's limit everywhere, though Linux allows a little more.
constexpr size_t kMaxDaemonPathBytes = 103;

[[noreturn]] void FailToOpen() {
  const int error = errno;
  throw Error(Code::kResourceExhausted, Reason::kLimitExceeded,
              fmt::format("cannot open a socket: {}; close some files or raise `ulimit -n`",
                          std::generic_category().message(error)));
}

// Returns 0 or an errno value.
int ConnectTo(int fd, const std::string& path) {
  if (path.size() > kMaxPathBytes) return ENAMETOOLONG;
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  path.copy(address.sun_path, path.size());
  // Linux makes connect() wait while the server's backlog is full.
  const timeval patience{.tv_sec = 2, .tv_usec = 0};
  setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  while (connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    if (errno != EINTR) return errno;
  }
  return fcntl(fd, F_SETFL, O_NONBLOCK) == 0 ? 0 : errno;
}

std::string Explain(int error) {
  switch (error) {
    case ENOENT:
    case ENOTDIR:
      return "no such socket";
    case ECONNREFUSED:
      return "nothing listens on it";
    case EACCES:
    case EPERM:
      return "this user has no permission to use it";
    case EAGAIN:
      return "its server accepts no connections";
    case ENAMETOOLONG:
      return fmt::format("too long: a socket's path holds {} bytes", kMaxDaemonPathBytes);
    default:
      return std::generic_category().message(error);
  }
}

std::string Remedy(const SocketSearch& search, int error) {
  if (!search.chosen) {
    return "start one with `anelmd`, or have it start on demand with `anelmctl service install`; "
           "`anelmctl doctor` finds other causes";
  }
  if (error == ENAMETOOLONG) return "start `anelmd` with a shorter --socket, and use that";
  if (error == EACCES || error == EPERM) {
    return "ask its owner for access, or start your own `anelmd` and use its socket";
  }
  return fmt::format("start one with `anelmd --socket '{}'`", search.paths.front());
}

// The peer is whoever began to listen. Under socket activation that is the service manager, and
// launchd is root for every user's jobs, so the socket's owner then tells whose job will answer.
std::optional<uid_t> ServerUid(int fd, const std::string& path) {
  const std::optional<uid_t> peer = PeerUid(fd);
  if (peer != uid_t{0}) return peer;
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) return std::nullopt;
  return file.st_uid;
}

void CheckServer(int fd, const std::string& path) {
  const std::optional<uid_t> uid = ServerUid(fd, path);
  if (uid && IsTrustedServer(*uid)) return;
  throw Error(
      Code::kPermissionDenied, Reason::kUntrustedSocket,
      fmt::format("the server at {} belongs to {}, not to you, root or anelm's service "
                  "account, so nothing was sent; start your own `anelmd` and use its socket",
                  path, uid ? fmt::format("user {}", *uid) : "an unknown user"));
}

}  // namespace

SocketSearch PlanSearch(std::string_view socket) {
  if (const char* variable = std::getenv("ANELM_SOCKET"); socket.empty() && variable != nullptr) {
    socket = variable;
  }
  if (socket.empty()) return {.paths = DefaultSockets()};
  for (const std::string_view prefix : {"unix://", "unix:"}) {
    if (socket.starts_with(prefix)) {
      socket.remove_prefix(prefix.size());
      break;
    }
  }
  // To connect(), an empty path names Linux's abstract namespace.
  if (socket.empty()) {
    throw Error(Code::kInvalidArgument, Reason::kInvalidRequest,
                "the socket's address has no path; write it as unix:/path/to/anelm.sock");
  }
  return {.paths = {std::string(socket)}, .chosen = true};
}

bool IsTrustedServer(uid_t uid) {
  return uid == geteuid() || uid == 0 || uid == ServiceAccountUid();
}

Socket Socket::Connect(const SocketSearch& search) {
  std::string tried;
  int error = 0;
  for (const std::string& path : search.paths) {
    Socket socket(NewUnixSocket());
    if (socket.fd_ < 0) FailToOpen();
    error = ConnectTo(socket.fd_, path);
    if (error == 0) {
      CheckServer(socket.fd_, path);
      return socket;
    }
    if (error == ENOENT && path.size() > kMaxDaemonPathBytes) error = ENAMETOOLONG;
    tried += fmt::format("{}{} ({})", tried.empty() ? "" : " or ", path, Explain(error));
  }
  throw Error(Code::kUnavailable, Reason::kNoDaemon,
              fmt::format("no daemon answers at {}; {}", tried, Remedy(search, error)));
}

Socket::~Socket() {
  if (fd_ >= 0) close(fd_);
}

int Socket::Duplicate() const {
  const int fd = fcntl(fd_, F_DUPFD_CLOEXEC, 0);
  if (fd < 0) FailToOpen();
  return fd;
}

bool Socket::HungUp() const {
  // macOS reports a hang-up only to a poll that asks for some event.
  pollfd watched{.fd = fd_, .events = POLLIN, .revents = 0};
  return poll(&watched, 1, 0) > 0 && (watched.revents & (POLLHUP | POLLERR)) != 0;
}

}  // namespace anelm::internal
