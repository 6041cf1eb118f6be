#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

// All that differs between Linux and macOS.
namespace anelm::internal {

// HOME, else the user database's entry; empty if there is neither.
std::string HomeFolder();

// Where this user's anelm keeps private files, whatever XDG's variables say; empty with no home.
std::string UserFolder();

// Where a daemon listens by default: the user's own sockets, then the system's.
std::vector<std::string> DefaultSockets();

// The account that a system-wide daemon runs as, if it exists.
std::optional<uid_t> ServiceAccountUid();

// A Unix stream socket that closes on exec; -1 with errno set on failure.
int NewUnixSocket();

// The user at the other end of a connected socket.
std::optional<uid_t> PeerUid(int fd);

}  // namespace anelm::internal
