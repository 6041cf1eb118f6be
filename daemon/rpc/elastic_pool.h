#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/platform/thread.h"

namespace anelmd {

// Gives each task a thread at once, so a task may block for as long as it likes. A thread that
// finds no more work for `idle_time` ends. Thread-safe.
class ElasticPool {
 public:
  explicit ElasticPool(std::chrono::milliseconds idle_time) : idle_time_(idle_time) {}
  ElasticPool(const ElasticPool&) = delete;
  ElasticPool& operator=(const ElasticPool&) = delete;
  ~ElasticPool() { Drain(); }

  // Fails, without running `task`, if no thread can be started. The task must not throw.
  absl::Status Run(std::function<void()> task);

  // Waits until every task has returned and every thread has ended.
  void Drain();

 private:
  struct Worker {
    Thread thread;
    std::function<void()> task;
    std::condition_variable wake;
  };

  void Work(std::list<Worker>::iterator self);

  const std::chrono::milliseconds idle_time_;
  std::mutex mutex_;  // guards all below
  std::list<Worker> workers_;
  std::vector<Worker*> idle_;  // the last is used first, so that the rest can time out
  Thread last_ended_;          // joined by the next to end
  bool draining_ = false;
  std::condition_variable worker_ended_;
};

}  // namespace anelmd
