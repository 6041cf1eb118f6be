#include "tools/anelmctl/service/port.h"

#include <fmt/core.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>

#include "tools/common/errors.h"

namespace anelmctl::service {
namespace {

// Tries bind() or connect() on a new socket. Gives 0 or an errno value.
int Try(int (*call)(int, const sockaddr*, socklen_t), const anelm_tools::ListenAddress& address) {
  addrinfo hints = {};
  hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const std::string port = std::to_string(address.port);
  if (getaddrinfo(address.host.c_str(), port.c_str(), &hints, &found) != 0) return EADDRNOTAVAIL;
  const int fd = socket(found->ai_family, SOCK_STREAM, 0);
  const int on = 1;  // as the gateway has it, so that old connections do not count
  const bool done = fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                    call(fd, found->ai_addr, found->ai_addrlen) == 0;
  const int error = done ? 0 : errno;
  if (fd >= 0) close(fd);
  freeaddrinfo(found);
  return error;
}

}  // namespace

void RequireFreePort(const anelm_tools::ListenAddress& address) {
  const int error = Try(bind, address);
  if (error == 0) return;
  throw anelm_tools::IoFailure(
      fmt::format("cannot listen on {}: {}; {}install the gateway with another --listen",
                  address.ToString(), std::generic_category().message(error),
                  error == EADDRINUSE ? "stop what has that port, or " : ""));
}

bool Accepts(const anelm_tools::ListenAddress& address) {
  return Try(connect, address.ForClients()) == 0;
}

}  // namespace anelmctl::service
