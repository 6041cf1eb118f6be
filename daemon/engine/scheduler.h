#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/engine/cache_pool.h"
#include "daemon/engine/job.h"
#include "daemon/engine/step_plan.h"

namespace anelmd {

// One device's jobs, and the loop's body: choose, step, hand out logits. It has no thread or lock,
// so tests drive it a step at a time.
//
// When the KV budget or a quota runs out, idle caches go first, least recently used first. Then a
// job is set aside, and recomputed once another has ended.
class Scheduler {
 public:
  struct Hooks {
    // Backends call it, from any thread and even after the scheduler is gone, when a job that they
    // keep waiting is worth another Step().
    std::function<void()> wake = [] {};
    // Called with a quota's key when no idle cache of that quota is left. True means that someone
    // else may free memory, and that the step is to be tried again.
    std::function<bool(const std::string&)> ask_for_room = [](const std::string&) { return false; };
    std::function<CachePool::Time()> now = std::chrono::steady_clock::now;
  };

  // The pool must outlive it.
  Scheduler(CachePool& caches, Hooks hooks) : caches_(caches), hooks_(std::move(hooks)) {}

  // A context serves one job at a time, so this cancels an older job on the same one.
  void Add(std::shared_ptr<Job> job);

  // Runs one step, a short one if `brief`. False if no job could use one.
  bool Step(bool brief = false);

  // Ends the job on a context, if nobody wants it. False if somebody does.
  bool Vacate(const Context& context);

  // Frees some memory of the quota with this key for another device, if any can be had without
  // stopping a job that is running.
  bool GiveRoom(const std::string& quota);

  void EndAll(const absl::Status& status);

  // The jobs that somebody is waiting for.
  [[nodiscard]] int wanted_jobs() const;

 private:
  struct Slot {
    std::shared_ptr<Job> job;
    Waker waker;
    uint64_t ticket = 0;
    int cached = 0;
    bool served = false;
    bool helper = false;             // makes another job's guesses
    std::vector<TokenId> guessing;   // in the step in hand: its last token, and its guesses
    std::vector<float> kept_logits;  // that it could not use yet
    std::optional<Progress> wait;
    std::optional<std::string> set_aside;  // for lack of the quota with this key
    int times_set_aside = 0;
    std::optional<absl::Status> outcome;

    [[nodiscard]] bool paused() const { return wait || !kept_logits.empty() || !job->Ready(); }
    [[nodiscard]] bool sits_out() const { return paused() || job->AwaitsHelper(); }
  };

  static void AskBackend(Slot& slot);
  std::vector<Slot*> RunnableSlots();
  std::vector<Grant> Plan(const std::vector<Slot*>& slots, bool brief);
  bool CatchUp(Slot& slot);
  void RemoveEnded();

  // In scheduler_step.cc. Run() gives the helpers that its jobs ask for.
  std::vector<std::shared_ptr<Job>> Run(const std::vector<Slot*>& slots,
                                        const std::vector<Grant>& grants);
  GuessTerms TermsFor(const std::vector<Slot*>& stepping);
  static bool AddGuesses(Slot& slot, StepEntry& entry, GuessTerms terms);
  void Account(const std::vector<Slot*>& stepping, const std::vector<StepEntry>& entries,
               Pace::Seconds taken);
  static void Deliver(Slot& slot, const StepEntry& entry, const Logits& logits, int first_row);
  static bool UseRow(Slot& slot, std::span<const float> logits);
  static void UseKeptLogits(Slot& slot);

  // In scheduler_room.cc.
  void Fail(const std::vector<Slot*>& stepping, const absl::Status& failure);
  bool SetOneAside(const std::vector<Slot*>& stepping, const std::string& quota);
  static void SetAside(Slot& slot, const std::string& quota);
  void ResumeStranded(std::vector<Slot*>& runnable);
  void ResumeOldest();

  CachePool& caches_;
  Hooks hooks_;
  std::vector<Slot> slots_;  // oldest first
  Shares shares_;
  Turns turns_;
  std::map<std::weak_ptr<Backend>, Pace, std::owner_less<>> paces_;
  uint64_t tickets_ = 0;
};

}  // namespace anelmd
