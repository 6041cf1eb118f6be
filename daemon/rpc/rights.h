#pragma once

#include <cstdint>

#include "daemon/base/caller.h"
#include "daemon/base/status.h"
#include "daemon/platform/peer.h"

// What only admins may do: they are root and the daemon's own user.
namespace anelmd {

bool IsAdmin(uint32_t uid);

// The peer as a caller without a label. Its name is UTF-8 without control characters.
Caller ProgramOf(const Peer& peer);

absl::Status CheckAdmin(uint32_t uid);

}  // namespace anelmd
