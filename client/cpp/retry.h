#pragma once

#include <chrono>
#include <optional>

#include "anelm/call.h"
#include "anelm/error.h"

namespace anelm::internal {

// Decides whether one call tries again after a failure, and waits until then.
class Retry {
 public:
  using Clock = std::chrono::steady_clock;

  // What the client's calls have met.
  struct History {
    // When it first missed a daemon that it had reached before.
    std::optional<Clock::time_point> absent_since;
    // When it last gave up a call in flight.
    std::optional<Clock::time_point> hung_up_at;
  };

  // `patience` is how long a daemon that went away during the call is waited for. `timeout` is for
  // all the tries together.
  Retry(std::chrono::milliseconds patience, std::optional<std::chrono::milliseconds> timeout,
        std::optional<CancelToken> cancel);

  [[nodiscard]] std::optional<std::chrono::milliseconds> timeout() const { return timeout_; }
  // The timeout's end, if there is one.
  [[nodiscard]] std::chrono::system_clock::time_point deadline() const { return deadline_; }

  // Returns when it is time for the next try, and else throws what the caller should see.
  // `repeatable` is whether the call may safely reach the daemon twice.
  void Recover(const Error& error, bool repeatable, const History& history);

 private:
  // Pauses, unless `span` from `since` or the timeout would pass. Then it throws `error`.
  void WaitOrThrow(std::optional<Clock::time_point> since, std::chrono::milliseconds span,
                   const Error& error);
  void Pause();

  const std::chrono::milliseconds patience_;
  const std::optional<std::chrono::milliseconds> timeout_;
  const std::optional<CancelToken> cancel_;
  std::chrono::system_clock::time_point deadline_;
  std::optional<Error> loss_;  // the first, after which the call may have taken effect
  Clock::time_point lost_at_;
  int lost_connections_ = 0;
  std::chrono::milliseconds pause_{5};
};

}  // namespace anelm::internal
