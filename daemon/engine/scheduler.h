#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <unordered_set>
#include <vector>

#include "daemon/engine/job.h"
#include "daemon/engine/step_plan.h"

namespace anelmd {

// One device's jobs, and the loop's body: choose, step, hand out logits. It has no thread, clock
// or lock, so tests drive it a step at a time.
//
// When the KV budget runs out, idle caches go first, least recently used first. Then the newest
// job is set aside, and recomputed once another has ended.
class Scheduler {
 public:
  // Backends call `wake`, from any thread and even after the scheduler is gone, when a job that
  // they keep waiting is worth another Step().
  // `ask_for_room` is called when it has no idle cache left to evict. True means that someone else
  // may free memory, and that the step is to be tried again.
  explicit Scheduler(
      std::function<void()> wake = [] {}, std::function<bool()> ask_for_room = [] { return false; })
      : wake_(std::move(wake)), ask_for_room_(std::move(ask_for_room)) {}

  // A context serves one job at a time, so this cancels an older job on the same one.
  void Add(std::shared_ptr<Job> job);

  // Runs one step. False if no job could use one.
  bool Step();

  void EndAll(const absl::Status& status);

  // Call before a context is destroyed.
  void Forget(Context* context) { resident_.erase(context); }

  // Empties the least recently used cache that no job is using. False if there is none.
  bool EvictIdleContext();

  // The jobs that somebody is waiting for.
  [[nodiscard]] int foreground_jobs() const;

 private:
  struct Slot {
    std::shared_ptr<Job> job;
    Waker waker;
    std::optional<Progress> wait;
    uint64_t last_step = 0;
    bool set_aside = false;
    std::optional<absl::Status> outcome;
  };

  static void AskBackend(Slot& slot);
  std::vector<Slot*> RunnableSlots();
  void Run(const std::vector<Slot*>& slots, const std::vector<Grant>& grants);
  void Deliver(Slot& slot, const StepEntry& entry, const Logits& logits, int first_row);
  bool FreeMemoryFor(const std::vector<Slot*>& stepping);
  void RemoveEnded();

  std::function<void()> wake_;
  std::function<bool()> ask_for_room_;
  std::vector<Slot> slots_;  // oldest first
  std::unordered_set<Context*> resident_;
  uint64_t steps_ = 0;
};

}  // namespace anelmd
