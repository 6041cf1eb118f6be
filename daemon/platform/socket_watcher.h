#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "daemon/base/files.h"
#include "daemon/base/status.h"

namespace anelmd {

// Waits for changes on many sockets, without reading from them. A change is reported once, and so
// is the state that a socket is in when Watch() is called. Only Wake() is thread-safe.
class SocketWatcher {
 public:
  enum class Interest : uint8_t { kHangUp, kInputOrHangUp };

  struct Event {
    int socket = -1;
    bool hung_up = false;  // else input or a connection has come
  };

  static absl::StatusOr<SocketWatcher> Create();

  // Starts watching, or changes the interest.
  absl::Status Watch(int socket, Interest interest);

  // Must come before the socket is closed, since a duplicate would keep it in the set.
  void Forget(int socket);

  // Blocks until there are events, Wake() is called or the time is up. May return early.
  std::vector<Event> Wait(std::optional<std::chrono::milliseconds> timeout);

  // Ends the current Wait(), or else the next.
  void Wake();

 private:
  SocketWatcher(UniqueFd queue, UniqueFd wake) : queue_(std::move(queue)), wake_(std::move(wake)) {}

  UniqueFd queue_;
  UniqueFd wake_;  // Linux only
};

}  // namespace anelmd
