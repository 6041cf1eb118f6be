#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace anelmd {

// Decides when an unused daemon exits. Calls do not reset it: it looks back when it is due, so it
// costs one wake-up in each period. Not thread-safe.
class IdleTimer {
 public:
  using Clock = std::chrono::steady_clock;

  enum class Step : uint8_t { kWait, kDismissClients, kExit };

  // Clients get `linger` to close their connections once they are dismissed.
  IdleTimer(Clock::duration period, Clock::duration linger, Clock::time_point now)
      : period_(period), linger_(linger), due_(now + period) {}

  [[nodiscard]] Clock::time_point due() const { return due_; }

  // Whether Next() could have anything to do.
  [[nodiscard]] bool IsDue(Clock::time_point now, bool connected) const {
    return now >= due_ || (dismissed_ && !connected);
  }

  // `last_use` is `now` for a daemon that is in use.
  Step Next(Clock::time_point now, Clock::time_point last_use, bool connected) {
    if (dismissed_ != last_use) dismissed_.reset();
    if (now < last_use + period_) {
      due_ = last_use + period_;
      return Step::kWait;
    }
    if (!connected || (dismissed_ && now >= due_)) return Step::kExit;
    if (dismissed_) return Step::kWait;
    dismissed_ = last_use;
    due_ = now + linger_;
    return Step::kDismissClients;
  }

 private:
  const Clock::duration period_, linger_;
  Clock::time_point due_;
  std::optional<Clock::time_point> dismissed_;  // the last use before the clients were dismissed
};

}  // namespace anelmd
