#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "tests/tsan/annotations.h"

using annotations::Acquire;
using annotations::Original;
using annotations::Release;

namespace {

// While it lives, this thread does not hold the mutex.
class Waiting {
 public:
  explicit Waiting(const absl::Mutex* mutex) : mutex_(mutex) { Release(mutex_); }
  ~Waiting() { Acquire(mutex_); }

 private:
  const absl::Mutex* mutex_;
};

// A condition is evaluated by whichever thread unlocks, after that thread has said so.
struct HeldCondition {
  bool operator()() const {
    Acquire(mutex);
    const bool met = condition.Eval();
    Release(mutex);
    return met;
  }

  const absl::Mutex* mutex;
  const absl::Condition& condition;
};

}  // namespace

void absl::Mutex::Lock() {
  static auto* original = Original<void(Mutex*)>();
  original(this);
  Acquire(this);
}

bool absl::Mutex::TryLock() {
  static auto* original = Original<bool(Mutex*)>();
  const bool locked = original(this);
  if (locked) Acquire(this);
  return locked;
}

void absl::Mutex::Unlock() {
  static auto* original = Original<void(Mutex*)>();
  Release(this);
  original(this);
}

void absl::Mutex::LockWhen(const Condition& cond) {
  Lock();
  Await(cond);
}

void absl::Mutex::Await(const Condition& cond) { AwaitWithTimeout(cond, InfiniteDuration()); }

bool absl::Mutex::AwaitWithTimeout(const Condition& cond, Duration timeout) {
  static auto* original = Original<bool(Mutex*, const Condition&, Duration)>();
  const HeldCondition held{this, cond};
  const Waiting waiting(this);
  return original(this, Condition(&held), timeout);
}

void absl::CondVar::Wait(Mutex* mu) { WaitWithDeadline(mu, InfiniteFuture()); }

bool absl::CondVar::WaitWithTimeout(Mutex* mu, Duration timeout) {
  return WaitWithDeadline(mu, Now() + timeout);
}

bool absl::CondVar::WaitWithDeadline(Mutex* mu, Time deadline) {
  static auto* original = Original<bool(CondVar*, Mutex*, Time)>();
  const Waiting waiting(mu);
  return original(this, mu, deadline);
}

void absl::Notification::WaitForNotification() const {
  WaitForNotificationWithTimeout(InfiniteDuration());
}

bool absl::Notification::WaitForNotificationWithTimeout(Duration timeout) const {
  static auto* original = Original<bool(const Notification*, Duration)>();
  const bool notified = original(this, timeout);
  if (notified) Acquire(&mutex_);
  return notified;
}
