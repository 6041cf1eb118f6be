#pragma once

#include <chrono>
#include <functional>

#include "daemon/base/cancel.h"

namespace anelmd {

// The longest that a pull goes without looking at its cancellation.
inline constexpr std::chrono::milliseconds kCancelPollInterval{20};

// Returns after `duration`, or sooner once cancelled.
void SleepUnlessCancelled(std::chrono::milliseconds duration, const Cancellation& cancellation);

// How long a pull bears with the network.
struct Patience {
  // The silence that ends a request, before the Hub has answered at all and after.
  std::chrono::milliseconds first_answer = std::chrono::seconds(8);
  std::chrono::milliseconds stall = std::chrono::seconds(30);
  // Passes the time between two tries.
  std::function<void(std::chrono::milliseconds, const Cancellation&)> wait = SleepUnlessCancelled;
};

}  // namespace anelmd
