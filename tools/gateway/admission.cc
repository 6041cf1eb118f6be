#include "tools/gateway/admission.h"

#include <fmt/core.h>

#include "tools/gateway/openai/api_error.h"

namespace anelm_gateway {

Admission::Ticket Admission::Enter() {
  {
    const std::lock_guard lock(mutex_);
    if (draining_) throw ApiError(503, "shutting_down", "the gateway is stopping; try again");
    if (count_ == most_) {
      throw ApiError(429, "rate_limit_exceeded",
                     fmt::format("the gateway has {} requests in flight; try again", most_));
    }
    ++count_;
  }
  return {this, [](Admission* admission) { admission->Leave(); }};
}

bool Admission::Drain(std::chrono::seconds patience) {
  std::unique_lock lock(mutex_);
  draining_ = true;
  return left_.wait_for(lock, patience, [this] { return count_ == 0; });
}

void Admission::Leave() {
  const std::lock_guard lock(mutex_);
  --count_;
  left_.notify_all();
}

}  // namespace anelm_gateway
