#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace anelm::internal {

// Where to look for the daemon, in order.
struct SocketSearch {
  std::vector<std::string> paths;
  bool chosen = false;  // by the caller or ANELM_SOCKET
};

// `socket`, else ANELM_SOCKET, else the defaults. Touches no socket.
SocketSearch PlanSearch(std::string_view socket);

// Whether a server that runs as `uid` may see this user's prompts.
bool IsTrustedServer(uid_t uid);

// A non-blocking connection to a server that IsTrustedServer() accepts.
class Socket {
 public:
  // Takes the first path that answers. Throws kNoDaemon or kUntrustedSocket.
  static Socket Connect(const SocketSearch& search);

  Socket(Socket&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  ~Socket();

  // Another descriptor of the same connection, for the caller to close.
  [[nodiscard]] int Duplicate() const;

  // Whether either end has shut the connection. Never blocks, and reads nothing.
  [[nodiscard]] bool HungUp() const;

 private:
  explicit Socket(int fd) : fd_(fd) {}

  int fd_;
};

}  // namespace anelm::internal
