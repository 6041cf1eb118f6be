#include "daemon/backend/coreml/runner_slot.h"

#include "daemon/base/out_of_memory.h"

namespace anelmd::coreml {

RunnerSlot::~RunnerSlot() {
  stop_.Cancel();
  thread_.Join();
}

CheckedRunner* RunnerSlot::get() {
  return current_.runner == nullptr || current_.runner->lost() || distrusted_ ? nullptr : &current_;
}

absl::StatusOr<std::optional<Progress>> RunnerSlot::Prepare(const Waker& waker) {
  const std::scoped_lock lock(mutex_);
  if (launched_) {
    launching_ = false;
    failure_ = launched_->status();
    failed_ = std::exchange(waiting_, {});
    if (failure_.ok()) {
      current_ = **std::move(launched_);
      failed_.clear();
    }
    launched_.reset();
  }
  if (failed_.erase(waker) > 0) return failure_;
  if (get() != nullptr) return std::nullopt;
  if (!launching_) {
    ++generation_;
    distrusted_ = false;
    progress_ = {.stage = Progress::Stage::kCompiling};
    if (current_.runner != nullptr) outgoing_ = std::move(current_.runner);
    // The last one has given its result, and takes the lock no more.
    ASSIGN_OR_RETURN(thread_, Thread::Start("anelm-reload", [this] { Replace(); }));
    launching_ = true;
  }
  waiting_.insert(waker);
  return progress_;
}

void RunnerSlot::Replace() {
  outgoing_ = nullptr;
  const auto report = [this](const Progress& progress) {
    std::unique_lock lock(mutex_);
    progress_ = progress;
    WakeAll(std::move(lock));
  };
  absl::StatusOr<CheckedRunner> runner = CatchOutOfMemory([&] { return launch_(report, stop_); });
  std::unique_lock lock(mutex_);
  launched_ = std::move(runner);
  WakeAll(std::move(lock));
}

void RunnerSlot::WakeAll(std::unique_lock<std::mutex> lock) {
  const Waiters waiters = waiting_;
  lock.unlock();
  for (const auto& waiter : waiters) {
    if (const Waker waker = waiter.lock()) (*waker)();
  }
}

}  // namespace anelmd::coreml
