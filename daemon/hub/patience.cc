#include "daemon/hub/patience.h"

#include <thread>

namespace anelmd {

void SleepUnlessCancelled(std::chrono::milliseconds duration, const Cancellation& cancellation) {
  const auto end = std::chrono::steady_clock::now() + duration;
  while (!cancellation.cancelled() && std::chrono::steady_clock::now() < end) {
    std::this_thread::sleep_for(kCancelPollInterval);
  }
}

}  // namespace anelmd
