#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "anelm/call.h"
#include "anelm/error.h"

namespace anelm::internal {

// What the copies of a CancelToken share.
class CancelState {
 public:
  // Runs `action` when the token is cancelled, or at once if it already is. The action never runs
  // after the destructor returns, and must not use the token.
  class Subscription {
   public:
    Subscription(const CancelToken& token, std::function<void()> action);
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription();

   private:
    std::shared_ptr<CancelState> state_;
    std::list<std::function<void()>>::iterator action_;
  };

  void Cancel();
  bool cancelled();

 private:
  static std::shared_ptr<CancelState> Of(const CancelToken& token) { return token.state_; }

  std::mutex mutex_;  // guards the two below
  bool cancelled_ = false;
  std::list<std::function<void()>> actions_;
};

// Options for the several calls behind one of the caller's. Both Cancel() and the caller's token
// cancel them, and the caller's token is left alone.
class CancellableCall {
 public:
  explicit CancellableCall(const CallOptions& callers);

  [[nodiscard]] const CallOptions& options() const { return options_; }
  void Cancel() const { options_.cancel->Cancel(); }
  [[nodiscard]] bool cancelled() const { return options_.cancel->cancelled(); }

 private:
  CallOptions options_;
  std::optional<CancelState::Subscription> subscription_;  // last, since it uses the other
};

inline Error Cancelled() {
  return {Code::kCancelled, Reason::kCancelled, "the call was cancelled"};
}

}  // namespace anelm::internal
