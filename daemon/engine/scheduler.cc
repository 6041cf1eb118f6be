#include "daemon/engine/scheduler.h"

#include <algorithm>

#include "daemon/base/out_of_memory.h"
#include "daemon/engine/logits.h"

namespace anelmd {
namespace {

absl::Status Cancelled() { return MakeError(Reason::kCancelled, "the request was cancelled"); }

}  // namespace

void Scheduler::Add(std::shared_ptr<Job> job) {
  // It may have been overtaken by a newer job on its context, which it must not disturb.
  if (job->cancelled_) {
    job->End(Cancelled());
    return;
  }
  for (Slot& slot : slots_) {
    if (slot.job->context_ != job->context_) continue;
    if (job->background_ && !slot.job->background_ && !slot.job->cancelled_) {
      job->End(Cancelled());
      return;
    }
    slot.outcome = Cancelled();
  }
  RemoveEnded();

  Context& context = *job->context_;
  context.KeepPrefixOf(job->tokens().first(job->logits_from_));
  job->Begin(context.length());
  if (context.length() == std::ssize(job->tokens_)) {
    job->End(absl::OkStatus());
  } else {
    slots_.push_back(
        {.job = std::move(job), .waker = std::make_shared<const std::function<void()>>(wake_)});
  }
}

bool Scheduler::Step() {
  for (Slot& slot : slots_) {
    if (slot.job->cancelled_) {
      slot.outcome = Cancelled();
    } else {
      AskBackend(slot);
    }
  }
  RemoveEnded();

  const std::vector<Slot*> slots = RunnableSlots();
  std::vector<Claim> claims;
  for (const Slot* slot : slots) {
    const Job& job = *slot->job;
    const int length = static_cast<int>(job.tokens_.size());
    claims.push_back({&job.context_->backend().info(), length - job.context_->length(),
                      length - job.logits_from_, slot->last_step, job.background_});
  }
  if (claims.empty()) return false;
  Run(slots, PlanStep(claims));
  RemoveEnded();
  return true;
}

void Scheduler::AskBackend(Slot& slot) {
  Job& job = *slot.job;
  absl::StatusOr<std::optional<Progress>> wait =
      job.context_->backend().Prepare(static_cast<int>(job.tokens_.size()), slot.waker);
  if (!wait.ok()) {
    slot.outcome = wait.status();
  } else if (*wait != slot.wait) {
    slot.wait = *std::move(wait);
    if (slot.wait) job.Waiting(*slot.wait);
  }
}

std::vector<Scheduler::Slot*> Scheduler::RunnableSlots() {
  std::vector<Slot*> runnable;
  Slot* first_set_aside = nullptr;
  for (Slot& slot : slots_) {
    if (slot.wait || !slot.job->Ready()) continue;
    if (!slot.set_aside) {
      runnable.push_back(&slot);
    } else if (first_set_aside == nullptr) {
      first_set_aside = &slot;
    }
  }
  // Nothing will end and make room, so it must take its room from those that are not running.
  if (runnable.empty() && first_set_aside != nullptr) {
    first_set_aside->set_aside = false;
    runnable.push_back(first_set_aside);
  }
  return runnable;
}

void Scheduler::Run(const std::vector<Slot*>& slots, const std::vector<Grant>& grants) {
  std::vector<Slot*> stepping;
  std::vector<StepEntry> entries;
  for (const Grant& grant : grants) {
    stepping.push_back(slots[grant.claim]);
    const Job& job = *stepping.back()->job;
    entries.push_back({job.context_->sequence(),
                       job.tokens().subspan(job.context_->length(), grant.rows), grant.logit_rows});
  }
  const absl::StatusOr<Logits> logits = stepping.front()->job->context_->backend().Step(entries);
  if (!logits.ok()) {
    if (MustRetry(logits.status())) return;
    if (ReasonOf(logits.status()) == Reason::kOutOfMemory && FreeMemoryFor(stepping)) return;
    for (Slot* slot : stepping) slot->outcome = logits.status();
    return;
  }
  ++steps_;
  int row = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    Deliver(*stepping[i], entries[i], *logits, row);
    row += entries[i].logit_rows;
  }
}

void Scheduler::Deliver(Slot& slot, const StepEntry& entry, const Logits& logits, int first_row) {
  Job& job = *slot.job;
  Context& context = *job.context_;
  slot.last_step = steps_;
  context.Appended(entry.tokens, steps_);
  resident_.insert(&context);
  for (int row = first_row; row < first_row + entry.logit_rows; ++row) {
    absl::Status status = CheckFinite(logits.Row(row));
    // What overflowed is in the cache too.
    if (!status.ok()) context.Clear();
    const auto use = [&] { return job.UseLogits(job.logits_from_++, logits.Row(row)); };
    if (status.ok()) status = CatchOutOfMemory(use);
    if (!status.ok()) {
      slot.outcome = std::move(status);
      return;
    }
  }
  if (context.length() == std::ssize(job.tokens_)) {
    slot.outcome = absl::OkStatus();
  } else {
    job.Advanced(context.length());
  }
}

bool Scheduler::EvictIdleContext() {
  std::unordered_set<const Context*> in_use;
  for (const Slot& slot : slots_) in_use.insert(slot.job->context_.get());
  Context* oldest = nullptr;
  for (Context* context : resident_) {
    if (in_use.contains(context)) continue;
    if (oldest == nullptr || context->last_step() < oldest->last_step()) oldest = context;
  }
  if (oldest == nullptr) return false;
  oldest->Clear();
  resident_.erase(oldest);
  return true;
}

bool Scheduler::FreeMemoryFor(const std::vector<Slot*>& stepping) {
  if (stepping.front()->job->background_) return false;
  if (EvictIdleContext() || ask_for_room_()) return true;

  // The victim is background work, else a job that is sitting out, else the newest.
  const auto dispensable = [](const Slot& slot) {
    return slot.job->background_ ? 2 : static_cast<int>(slot.wait || !slot.job->Ready());
  };
  Slot* victim = nullptr;
  int contenders = 0;
  for (Slot& slot : slots_) {
    if (slot.job->context_->length() == 0 && std::ranges::count(stepping, &slot) == 0) continue;
    ++contenders;
    if (victim == nullptr || dispensable(slot) >= dispensable(*victim)) victim = &slot;
  }
  if (contenders < 2) return false;
  victim->job->context_->Clear();
  victim->set_aside = true;
  if (victim->job->background_) victim->job->Cancel();
  return true;
}

void Scheduler::RemoveEnded() {
  bool room_made = false;
  for (Slot& slot : slots_) {
    if (!slot.outcome) continue;
    slot.job->End(*slot.outcome);
    room_made = true;
  }
  if (!room_made) return;
  std::erase_if(slots_, [](const Slot& slot) { return slot.outcome.has_value(); });
  const auto waiting = std::ranges::find_if(slots_, &Slot::set_aside);
  if (waiting != slots_.end()) waiting->set_aside = false;
}

void Scheduler::EndAll(const absl::Status& status) {
  for (Slot& slot : slots_) slot.outcome = status;
  RemoveEnded();
}

int Scheduler::foreground_jobs() const {
  return static_cast<int>(
      std::ranges::count_if(slots_, [](const Slot& slot) { return !slot.job->background_; }));
}

}  // namespace anelmd
