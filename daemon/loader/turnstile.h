#pragma once

#include <chrono>
#include <memory>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "daemon/base/cancel.h"

namespace anelmd {

// A lock that is held for minutes, so waiting for it can be cancelled. Thread-safe.
class Turnstile {
  struct Leave {
    void operator()(Turnstile* turnstile) const;
  };

 public:
  using Turn = std::unique_ptr<Turnstile, Leave>;

  absl::StatusOr<Turn> Enter(const Cancellation& cancellation);

 private:
  absl::Mutex mutex_;
  absl::CondVar changed_;
  bool taken_ ABSL_GUARDED_BY(mutex_) = false;
};

absl::Status SleepFor(std::chrono::nanoseconds time, const Cancellation& cancellation);

}  // namespace anelmd
