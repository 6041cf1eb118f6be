#include "daemon/loader/housekeeper.h"

#include <new>

namespace anelmd {

absl::Status Housekeeper::Start() {
  const absl::MutexLock lock(&mutex_);
  if (started_ || stopped_) return absl::OkStatus();
  ASSIGN_OR_RETURN(thread_, Thread::Start(name_, [this] { Loop(); }));
  started_ = true;
  return absl::OkStatus();
}

void Housekeeper::Stop() {
  {
    const absl::MutexLock lock(&mutex_);
    stopped_ = true;
    changed_.SignalAll();
  }
  thread_.Join();
}

void Housekeeper::Ring() {
  const absl::MutexLock lock(&mutex_);
  ++rings_;
  changed_.SignalAll();
}

void Housekeeper::RingAndWait() {
  const absl::MutexLock lock(&mutex_);
  const uint64_t ring = ++rings_;
  changed_.SignalAll();
  while (started_ && !stopped_ && answered_ < ring) changed_.Wait(&mutex_);
}

void Housekeeper::Loop() {
  std::optional<std::chrono::nanoseconds> delay;
  for (uint64_t heard = 0;;) {
    {
      const absl::MutexLock lock(&mutex_);
      answered_ = heard;
      changed_.SignalAll();
      const absl::Time due =
          delay ? absl::Now() + absl::FromChrono(*delay) : absl::InfiniteFuture();
      while (!stopped_ && rings_ == heard && !changed_.WaitWithDeadline(&mutex_, due)) {
      }
      if (stopped_) return;
      heard = rings_;
    }
    try {
      delay = chore_();
    } catch (const std::bad_alloc&) {
      delay = std::chrono::seconds(1);
    }
  }
}

}  // namespace anelmd
