#include "daemon/backend/backend.h"

#include <condition_variable>
#include <mutex>
#include <utility>

#include "absl/strings/cord.h"

namespace anelmd {
namespace {

constexpr char kRetryPayload[] = "anelm/retry";

class Bell {
 public:
  void Ring() {
    const std::scoped_lock lock(mutex_);
    rung_ = true;
    changed_.notify_one();
  }

  void Wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return std::exchange(rung_, false); });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool rung_ = false;
};

}  // namespace

absl::Status RetryLater(absl::Status cause) {
  cause.SetPayload(kRetryPayload, absl::Cord());
  return cause;
}

bool MustRetry(const absl::Status& status) { return status.GetPayload(kRetryPayload).has_value(); }

absl::Status WaitFor(
    const std::function<absl::StatusOr<std::optional<Progress>>(const Waker&)>& ask,
    const ProgressCallback& progress, const Cancellation& cancellation) {
  const auto bell = std::make_shared<Bell>();
  const Waker waker = std::make_shared<const std::function<void()>>([bell] { bell->Ring(); });
  const OnCancel on_cancel(cancellation, *waker);
  for (;; bell->Wait()) {
    RETURN_IF_ERROR(cancellation.Check());
    ASSIGN_OR_RETURN(const std::optional<Progress> wait, ask(waker));
    if (!wait) return absl::OkStatus();
    if (progress) progress(*wait);
  }
}

absl::Status WaitUntilPrepared(Backend& backend, int length, const ProgressCallback& progress,
                               const Cancellation& cancellation) {
  return WaitFor([&](const Waker& waker) { return backend.Prepare(length, waker); }, progress,
                 cancellation);
}

absl::StatusOr<Logits> StepWhenPrepared(Backend& backend, std::span<const StepEntry> entries,
                                        int length, const ProgressCallback& progress,
                                        const Cancellation& cancellation) {
  for (;;) {
    RETURN_IF_ERROR(WaitUntilPrepared(backend, length, progress, cancellation));
    absl::StatusOr<Logits> logits = backend.Step(entries);
    if (!MustRetry(logits.status())) return logits;
  }
}

}  // namespace anelmd
