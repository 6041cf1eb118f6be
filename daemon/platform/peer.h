#pragma once

#include <cstdint>
#include <filesystem>

#include "daemon/base/status.h"

namespace anelmd {

// Who is at the other end of a Unix socket. Only `uid` may decide what a caller is allowed: the
// process may have gone, and its number may have been reused.
struct Peer {
  uint32_t uid = 0;
  int pid = 0;  // 0 when unknown
  // Empty when unknown. Of another user's process, Linux gives only the name's first 15 bytes.
  std::filesystem::path executable;
};

// Call it straight after accepting, while the process is likely to be there.
absl::StatusOr<Peer> IdentifyPeer(int socket);

}  // namespace anelmd
