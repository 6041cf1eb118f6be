#pragma once

#include <cstdint>

#include "daemon/base/caller.h"
#include "daemon/platform/peer.h"

namespace anelmd {

class CallRunner;

// One client's connection, as its services see it. It outlives them and all their calls.
struct Connection {
  const uint64_t id;  // higher for a later one
  const Peer peer;
  const Caller program;  // who calls, unless a call declares a label
  CallRunner& runner;
};

}  // namespace anelmd
