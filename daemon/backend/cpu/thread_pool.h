#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/platform/thread.h"

namespace anelmd::cpu {

// Threads that last as long as the pool. They spin briefly between jobs, since a step is hundreds
// of short ones, and then sleep. Each thread starts on its own share of a job's tasks, in order, so
// that it reads memory in long runs. Then it takes from the ends of the others' shares, so a thread
// that the system has set aside delays nobody.
class ThreadPool {
 public:
  // `threads` counts the caller of Run().
  static absl::StatusOr<std::unique_ptr<ThreadPool>> Create(int threads);

  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  [[nodiscard]] int threads() const { return static_cast<int>(shares_.size()); }

  // Calls task(index, thread) for each index below `count`, and returns when all are done.
  // `thread` is below threads(), for choosing scratch memory. Callers take turns. A task must not
  // throw or call Run().
  template <typename Task>
  void Run(int count, const Task& task) {
    RunJob(count, {&task, [](const void* erased, int index, int thread) {
                     (*static_cast<const Task*>(erased))(index, thread);
                   }});
  }

 private:
  struct Job {
    const void* task = nullptr;
    void (*call)(const void* task, int index, int thread) = nullptr;
  };

  explicit ThreadPool(int threads) : shares_(threads) {}
  void RunJob(int count, Job job);
  void RunTasks(int thread);
  void Work(int thread);
  [[nodiscard]] bool HasTasks() const;
  // The first of `count` tasks that is in a thread's share.
  [[nodiscard]] int FirstTask(int thread, int count) const {
    return static_cast<int>((int64_t{thread} * count + threads() - 1) / threads());
  }

  // Apple's cache lines are this long.
  static constexpr size_t kLine = 128;

  // The end of its tasks in the upper half, and the next in the lower.
  struct alignas(kLine) Share {
    std::atomic<uint64_t> cursor = 0;
  };

  std::vector<Share> shares_;  // by thread
  // A thread reads it only once it has claimed a task, and it cannot change until that is done.
  alignas(kLine) Job job_;
  alignas(kLine) std::atomic<int> unfinished_ = 0;
  alignas(kLine) std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex caller_mutex_;
  std::mutex sleep_mutex_;
  std::condition_variable wake_;
  std::vector<Thread> workers_;
};

}  // namespace anelmd::cpu
