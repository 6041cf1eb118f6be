// The system's Abseil and gRPC are not built for ThreadSanitizer, which therefore cannot see how
// they order threads. These definitions take the place of theirs, tell it, and call the originals.

#include <dlfcn.h>
#include <grpc/grpc.h>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"

extern "C" void __tsan_acquire(const void* object);
extern "C" void __tsan_release(const void* object);

namespace {

// The library's definition of the function that calls this.
template <typename Signature>
[[gnu::noinline]] Signature* Original() {
  Dl_info caller{};
  dladdr(__builtin_return_address(0), &caller);
  return reinterpret_cast<Signature*>(dlsym(RTLD_NEXT, caller.dli_sname));
}

void Acquire(const void* object) { __tsan_acquire(object); }
void Release(const void* object) { __tsan_release(object); }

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

// Whoever starts an operation comes before whoever hears of its end.
grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops, size_t nops, void* tag,
                                      void* reserved) {
  static auto* original = Original<decltype(grpc_call_start_batch)>();
  Release(tag);
  return original(call, ops, nops, tag, reserved);
}

struct grpc_cq_completion;

// Private to gRPC 1.51, and the one way into a completion queue.
void grpc_cq_end_op(grpc_completion_queue* queue, void* tag, absl::Status status,
                    void (*done)(void*, grpc_cq_completion*), void* done_arg,
                    grpc_cq_completion* storage, bool internal) {
  static auto* original = Original<decltype(grpc_cq_end_op)>();
  Acquire(tag);
  original(queue, tag, std::move(status), done, done_arg, storage, internal);
}

// Otherwise each memcpy() and free() inside those libraries would look unordered.
extern "C" const char* __tsan_default_options() { return "ignore_interceptors_accesses=1"; }
