#include "daemon/backend/cpu/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <thread>

namespace anelmd::cpu {
namespace {

// Long enough to span the sampling between two steps.
constexpr auto kSpinTime = std::chrono::microseconds(500);

// Polls `done` for some microseconds; if that was in vain, offers the core to others.
template <typename Done>
bool SpinBriefly(const Done& done) {
  for (int i = 0; i < 512; ++i) {
    if (done()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
  std::this_thread::yield();
  return false;
}

bool IsOpen(uint64_t cursor) { return static_cast<uint32_t>(cursor) < (cursor >> 32); }

}  // namespace

absl::StatusOr<std::unique_ptr<ThreadPool>> ThreadPool::Create(int threads) {
  std::unique_ptr<ThreadPool> pool(new ThreadPool(std::max(threads, 1)));
  for (int thread = 1; thread < threads; ++thread) {
    ASSIGN_OR_RETURN(Thread worker, Thread::Start("anelm-cpu", [self = pool.get(), thread] {
                       self->Work(thread);
                     }));
    pool->workers_.push_back(std::move(worker));
  }
  return pool;
}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(sleep_mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  workers_.clear();
}

bool ThreadPool::HasTasks() const {
  return std::ranges::any_of(shares_, [](const Share& share) { return IsOpen(share.cursor); });
}

void ThreadPool::RunJob(int count, Job job) {
  if (count <= 1 || workers_.empty()) {
    for (int index = 0; index < count; ++index) job.call(job.task, index, 0);
    return;
  }
  const std::lock_guard turn(caller_mutex_);
  job_ = job;
  unfinished_.store(count, std::memory_order_relaxed);
  for (int thread = threads() - 1; thread >= 0; --thread) {
    const uint64_t end = FirstTask(thread + 1, count);
    shares_[thread].cursor.store(end << 32 | FirstTask(thread, count), std::memory_order_release);
  }
  // A worker counts itself a sleeper before it looks for tasks for the last time.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (sleepers_.load() > 0) {
    const std::lock_guard lock(sleep_mutex_);
    wake_.notify_all();
  }
  RunTasks(0);
  while (!SpinBriefly([this] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
}

void ThreadPool::RunTasks(int thread) {
  int finished = 0;
  for (int turn = 0; turn < threads(); ++turn) {
    std::atomic<uint64_t>& share = shares_[(thread + turn) % threads()].cursor;
    uint64_t cursor = share.load(std::memory_order_relaxed);
    while (IsOpen(cursor)) {
      const uint64_t rest = turn == 0 ? cursor + 1 : cursor - (uint64_t{1} << 32);
      if (!share.compare_exchange_weak(cursor, rest, std::memory_order_acquire)) continue;
      const auto task = static_cast<uint32_t>(turn == 0 ? cursor : rest >> 32);
      job_.call(job_.task, static_cast<int>(task), thread);
      ++finished;
      cursor = share.load(std::memory_order_relaxed);
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::Work(int thread) {
  using Clock = std::chrono::steady_clock;
  while (!stopping_) {
    RunTasks(thread);
    const Clock::time_point give_up = Clock::now() + kSpinTime;
    while (!SpinBriefly([&] { return IsOpen(shares_[thread].cursor); }) && !HasTasks()) {
      if (Clock::now() < give_up) continue;
      std::unique_lock lock(sleep_mutex_);
      ++sleepers_;
      // Any wake-up will do: the job that caused it may be over, but the next is near.
      if (!HasTasks() && !stopping_) wake_.wait(lock);
      --sleepers_;
      break;
    }
  }
}

}  // namespace anelmd::cpu
