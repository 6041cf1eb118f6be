#include "daemon/loader/turnstile.h"

#include "absl/synchronization/notification.h"

namespace anelmd {

void Turnstile::Leave::operator()(Turnstile* turnstile) const {
  const absl::MutexLock lock(&turnstile->mutex_);
  turnstile->taken_ = false;
  turnstile->changed_.SignalAll();
}

absl::StatusOr<Turnstile::Turn> Turnstile::Enter(const Cancellation& cancellation) {
  const OnCancel wake(cancellation, [this] {
    const absl::MutexLock lock(&mutex_);
    changed_.SignalAll();
  });
  const absl::MutexLock lock(&mutex_);
  while (taken_ && !cancellation.cancelled()) changed_.Wait(&mutex_);
  RETURN_IF_ERROR(cancellation.Check());
  taken_ = true;
  return Turn(this);
}

absl::Status SleepFor(std::chrono::nanoseconds time, const Cancellation& cancellation) {
  absl::Notification cancelled;
  const OnCancel wake(cancellation, [&] { cancelled.Notify(); });
  cancelled.WaitForNotificationWithTimeout(absl::FromChrono(time));
  return cancellation.Check();
}

}  // namespace anelmd
