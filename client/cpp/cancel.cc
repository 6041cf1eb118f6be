#include "client/cpp/cancel.h"

#include <utility>

namespace anelm {

CancelToken::CancelToken() : state_(std::make_shared<internal::CancelState>()) {}
void CancelToken::Cancel() const { state_->Cancel(); }
bool CancelToken::cancelled() const { return state_->cancelled(); }

namespace internal {

CancelState::Subscription::Subscription(const CancelToken& token, std::function<void()> action)
    : state_(Of(token)) {
  const std::lock_guard lock(state_->mutex_);
  if (state_->cancelled_) action();
  action_ = state_->actions_.insert(state_->actions_.end(), std::move(action));
}

CancelState::Subscription::~Subscription() {
  const std::lock_guard lock(state_->mutex_);
  state_->actions_.erase(action_);
}

void CancelState::Cancel() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(cancelled_, true)) return;
  for (const auto& action : actions_) action();
}

bool CancelState::cancelled() {
  const std::lock_guard lock(mutex_);
  return cancelled_;
}

CancellableCall::CancellableCall(const CallOptions& callers) : options_(callers) {
  options_.cancel.emplace();
  if (callers.cancel) subscription_.emplace(*callers.cancel, [this] { Cancel(); });
}

}  // namespace internal
}  // namespace anelm
