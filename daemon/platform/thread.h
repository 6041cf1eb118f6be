#pragma once

#include <pthread.h>

#include <functional>
#include <optional>
#include <utility>

#include "daemon/base/status.h"

namespace anelmd {

// Like std::thread, but with a name and an 8 MiB stack on every system (macOS would give 512 KiB).
// On macOS it has user-initiated priority, which favours the performance cores.
class Thread {
 public:
  // OUT_OF_MEMORY if the system has no thread to give. `body` must not throw.
  static absl::StatusOr<Thread> Start(const char* name, std::function<void()> body);

  Thread() = default;
  Thread(Thread&& other) noexcept : handle_(std::exchange(other.handle_, std::nullopt)) {}
  // Joins the thread that this one held.
  Thread& operator=(Thread&& other) noexcept {
    Join();
    handle_ = std::exchange(other.handle_, std::nullopt);
    return *this;
  }
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread() { Join(); }

  // Waits for the body to return, if there is one. The thread itself must not call it.
  void Join();

 private:
  explicit Thread(pthread_t handle) : handle_(handle) {}

  std::optional<pthread_t> handle_;
};

}  // namespace anelmd
