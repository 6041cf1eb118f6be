#pragma once

#include <string>

namespace anelm_gateway {

// A view of the socket under a request, valid until the reply has been sent. Debian's cpp-httplib
// neither gives a handler its socket nor says when the caller has gone.
class Connection {
 public:
  struct End {
    std::string address;  // numeric
    int port = 0;

    bool operator==(const End&) const = default;
  };

  // Looks through this process's descriptors for the one with these ends.
  static Connection Find(const End& local, const End& remote);

  // Whether the caller has closed it. Never blocks.
  [[nodiscard]] bool HungUp() const;

  // Discards what the caller still sends, until it closes or two seconds pass. To close a socket
  // with unread bytes resets it, and the caller may then lose the reply.
  void Linger() const;

 private:
  explicit Connection(int fd) : fd_(fd) {}

  int fd_;  // -1 if it was reset before it could be found
};

// Raises the limit on open files, which on macOS is 256, as far as Find() looks.
void AllowManyConnections();

}  // namespace anelm_gateway
