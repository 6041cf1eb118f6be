#include "tools/gateway/connection.h"

#include <netdb.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <optional>

namespace anelm_gateway {
namespace {

constexpr int kMaxDescriptors = 8192;

using GetName = int (*)(int, sockaddr*, socklen_t*);

std::optional<Connection::End> EndOf(int fd, GetName get_name) {
  sockaddr_storage storage = {};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  if (get_name(fd, address, &size) != 0) return std::nullopt;
  if (storage.ss_family != AF_INET && storage.ss_family != AF_INET6) return std::nullopt;
  std::array<char, 128> host = {};
  std::array<char, 8> port = {};
  if (getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return std::nullopt;
  }
  return Connection::End{host.data(), static_cast<int>(std::strtol(port.data(), nullptr, 10))};
}

// Discards a block of what has come. False at the end of the stream, or on its failure.
bool Discard(int fd) {
  std::array<char, 65536> block;
  const ssize_t count = recv(fd, block.data(), block.size(), MSG_DONTWAIT);
  return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

}  // namespace

Connection Connection::Find(const End& local, const End& remote) {
  // A new descriptor is the lowest that is free, so the search is short.
  for (int fd = 0; fd < kMaxDescriptors; ++fd) {
    if (EndOf(fd, getpeername) == remote && EndOf(fd, getsockname) == local) return Connection(fd);
  }
  return Connection(-1);
}

// A connection carries one request, so whatever follows that is of no use, and would hide the end.
bool Connection::HungUp() const { return fd_ < 0 || !Discard(fd_); }

void Connection::Linger() const {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  shutdown(fd_, SHUT_WR);
  while (!HungUp() && std::chrono::steady_clock::now() < deadline) {
    pollfd watched = {.fd = fd_, .events = POLLIN, .revents = 0};
    poll(&watched, 1, 100);
  }
}

void AllowManyConnections() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_max, kMaxDescriptors);
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace anelm_gateway
