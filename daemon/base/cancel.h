#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <mutex>

#include "daemon/base/status.h"

namespace anelmd {

// A one-way flag that long work polls, or is woken by. Thread-safe.
class Cancellation {
 public:
  void Cancel();
  [[nodiscard]] bool cancelled() const { return cancelled_.load(std::memory_order_acquire); }

  // CANCELLED once Cancel() has been called.
  [[nodiscard]] absl::Status Check() const {
    return cancelled() ? MakeError(Reason::kCancelled, "the call was cancelled") : absl::OkStatus();
  }

 private:
  friend class OnCancel;

  std::atomic<bool> cancelled_ = false;
  mutable std::mutex mutex_;
  mutable std::list<std::function<void()>> callbacks_;
};

// Runs `callback` once if `cancellation` is or becomes cancelled while this object lives. The
// callback runs on the cancelling thread, must be brief, and must not use the cancellation.
class OnCancel {
 public:
  OnCancel(const Cancellation& cancellation, std::function<void()> callback);
  OnCancel(const OnCancel&) = delete;
  OnCancel& operator=(const OnCancel&) = delete;
  ~OnCancel();

 private:
  const Cancellation& cancellation_;
  std::list<std::function<void()>>::iterator entry_;
};

}  // namespace anelmd
