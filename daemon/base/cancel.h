#pragma once

#include <atomic>

#include "daemon/base/status.h"

namespace anelmd {

// A one-way flag that long work polls. Thread-safe.
class Cancellation {
 public:
  void Cancel() { cancelled_.store(true, std::memory_order_release); }
  [[nodiscard]] bool cancelled() const { return cancelled_.load(std::memory_order_acquire); }

  // CANCELLED once Cancel() has been called.
  [[nodiscard]] absl::Status Check() const {
    return cancelled() ? MakeError(Reason::kCancelled, "the call was cancelled") : absl::OkStatus();
  }

 private:
  std::atomic<bool> cancelled_ = false;
};

}  // namespace anelmd
