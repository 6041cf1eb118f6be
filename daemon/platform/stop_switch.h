#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "daemon/base/cancel.h"

namespace anelmd {

// Gathers the requests that the process stop. Thread-safe.
class StopSwitch {
 public:
  // One that SIGTERM and SIGINT work, for the rest of the process's life: the first signal is a
  // request, the second sets hurry(), and a third ends the process. BlockStopSignals() must have
  // been called.
  static std::shared_ptr<StopSwitch> ForSignals();

  void Request(std::string cause);

  // Blocks until there is a request, and returns the first one's cause.
  std::string Wait();

  [[nodiscard]] const Cancellation& hurry() const { return hurry_; }

 private:
  std::mutex mutex_;
  std::condition_variable requested_;
  std::optional<std::string> cause_;  // guarded by `mutex_`
  Cancellation hurry_;
};

}  // namespace anelmd
