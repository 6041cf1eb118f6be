#pragma once

#include <atomic>

#include "daemon/platform/peer.h"

namespace anelmd {

class CallRunner;

// One client's connection, as its services see it. It outlives them and all their calls.
struct Connection {
  const Peer peer;
  CallRunner& runner;
  // False while the user has too many older connections. Its calls are then refused.
  std::atomic<bool> admitted = false;
};

}  // namespace anelmd
