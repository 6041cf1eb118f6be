#include "daemon/rpc/elastic_pool.h"

#include <utility>

namespace anelmd {

absl::Status ElasticPool::Run(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  if (!idle_.empty()) {
    idle_.back()->task = std::move(task);
    idle_.back()->wake.notify_one();
    idle_.pop_back();
    return absl::OkStatus();
  }
  const auto worker = workers_.emplace(workers_.end());
  absl::StatusOr<Thread> thread = Thread::Start("anelm-call", [this, worker] { Work(worker); });
  if (!thread.ok()) {
    workers_.erase(worker);
    return thread.status();
  }
  worker->thread = *std::move(thread);
  worker->task = std::move(task);
  return absl::OkStatus();
}

void ElasticPool::Drain() {
  std::unique_lock lock(mutex_);
  draining_ = true;
  for (Worker* worker : idle_) worker->wake.notify_one();
  worker_ended_.wait(lock, [this] { return workers_.empty(); });
  const Thread last = std::move(last_ended_);
  lock.unlock();
}

void ElasticPool::Work(std::list<Worker>::iterator self) {
  std::unique_lock lock(mutex_);
  while (self->task) {
    std::function<void()> task = std::exchange(self->task, nullptr);
    lock.unlock();
    task();
    task = nullptr;  // what it captured may be slow to destroy
    lock.lock();
    idle_.push_back(&*self);
    self->wake.wait_for(lock, idle_time_, [&] { return self->task || draining_; });
  }
  std::erase(idle_, &*self);
  const Thread previous = std::exchange(last_ended_, std::move(self->thread));
  workers_.erase(self);
  worker_ended_.notify_all();
  lock.unlock();
}

}  // namespace anelmd
