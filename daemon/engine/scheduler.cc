#include "daemon/engine/scheduler.h"

#include <algorithm>

#include "daemon/base/out_of_memory.h"
#include "daemon/engine/logits.h"

namespace anelmd {
namespace {

absl::Status Cancelled() { return MakeError(Reason::kCancelled, "the request was cancelled"); }

}  // namespace

void Scheduler::Add(std::shared_ptr<Job> job) {
  Context& context = *job->context_;
  // It may have been overtaken by a newer job on its context, which it must not disturb.
  if (job->cancelled_ || (!Vacate(context) && job->optional_)) {
    job->End(Cancelled());
    return;
  }
  for (Slot& slot : slots_) {
    if (slot.job->context_ == job->context_) slot.outcome = Cancelled();
  }
  RemoveEnded();

  std::erase_if(paces_, [](const auto& entry) { return entry.first.expired(); });
  caches_.Acquire(context);
  context.ChargeTo(job->sponsor_.quotas);
  caches_.Reuse(context, job->tokens().first(job->logits_from_));
  job->Cached(context.length());
  if (context.length() == std::ssize(job->tokens_)) {
    caches_.Release(context);
    job->End(absl::OkStatus());
    return;
  }
  slots_.push_back({.job = std::move(job),
                    .waker = std::make_shared<const std::function<void()>>(hooks_.wake),
                    .ticket = ++tickets_,
                    .cached = context.length()});
}

bool Scheduler::Vacate(const Context& context) {
  for (Slot& slot : slots_) {
    if (slot.job->context_.get() != &context) continue;
    if (!slot.job->optional_ && !slot.job->cancelled_) return false;
    slot.outcome = Cancelled();
  }
  RemoveEnded();
  return true;
}

bool Scheduler::Step(bool brief) {
  for (Slot& slot : slots_) {
    if (slot.job->cancelled_) {
      slot.outcome = Cancelled();
    } else {
      AskBackend(slot);
    }
  }
  RemoveEnded();

  const std::vector<Slot*> slots = RunnableSlots();
  if (slots.empty()) return false;
  Run(slots, Plan(slots, brief));
  RemoveEnded();
  return true;
}

void Scheduler::AskBackend(Slot& slot) {
  Job& job = *slot.job;
  absl::StatusOr<std::optional<Progress>> wait =
      job.backend_->Prepare(static_cast<int>(job.tokens_.size()), slot.waker);
  if (!wait.ok()) {
    slot.outcome = wait.status();
  } else if (*wait != slot.wait) {
    slot.wait = *std::move(wait);
    if (slot.wait) job.Waiting(*slot.wait);
  }
}

std::vector<Scheduler::Slot*> Scheduler::RunnableSlots() {
  std::vector<Slot*> runnable;
  for (Slot& slot : slots_) {
    if (!slot.paused() && !slot.set_aside) runnable.push_back(&slot);
  }
  ResumeStranded(runnable);
  return runnable;
}

std::vector<Grant> Scheduler::Plan(const std::vector<Slot*>& slots, bool brief) {
  std::vector<const Sponsor*> sponsors;
  sponsors.reserve(slots.size());
  for (const Slot* slot : slots) sponsors.push_back(&slot->job->sponsor_);
  const std::vector<Standing> standings = shares_.Standings(sponsors);
  const Priority highest = (*std::ranges::min_element(sponsors, {}, &Sponsor::priority))->priority;

  std::vector<Claim> claims;
  std::array<bool, 3> waiting{};
  bool newcomer = false;
  for (const Slot* slot : slots) {
    const Job& job = *slot->job;
    const BackendInfo& backend = job.backend_->info();
    const int length = static_cast<int>(job.tokens_.size());
    const int position = job.context_->length();
    claims.push_back({&backend, paces_[job.backend_].Allow(backend), length - position,
                      length - job.logits_from_, position, slot->ticket, job.sponsor_.priority,
                      standings[claims.size()]});
    waiting[static_cast<size_t>(job.sponsor_.priority)] = true;
    if (!slot->served && job.sponsor_.priority == highest) newcomer = true;
  }
  const Priority turn = turns_.Next(waiting, newcomer);
  for (;;) {
    std::vector<Grant> grants = PlanStep(claims, turn, brief);
    bool stands = true;
    for (const Grant& grant : grants) {
      Slot& slot = *slots[grant.claim];
      if (!CatchUp(slot)) continue;
      Claim& claim = claims[grant.claim];
      claim.position = slot.job->context_->length();
      claim.rows = static_cast<int>(slot.job->tokens_.size()) - claim.position;
      stands = false;
    }
    if (stands) return grants;
  }
}

// Takes what others have computed of a job's tokens meanwhile, so that requests which come together
// compute what they have in common once.
bool Scheduler::CatchUp(Slot& slot) {
  Job& job = *slot.job;
  Context& context = *job.context_;
  const int before = context.length();
  // It is left something to compute, since only a step ends it.
  const int most = std::min(job.logits_from_, static_cast<int>(job.tokens_.size()) - 1);
  // A copy at every step would cost more than it saves.
  const bool under_way = slot.served && before > 0;
  if (before >= most || (under_way && !job.backend_->info().fork_shares_memory)) return false;
  caches_.Reuse(context, job.tokens().first(most));
  if (context.length() == before) return false;
  if (slot.times_set_aside == 0) job.Cached(slot.cached += context.length() - before);
  return true;
}

void Scheduler::Run(const std::vector<Slot*>& slots, const std::vector<Grant>& grants) {
  std::vector<Slot*> stepping;
  std::vector<StepEntry> entries;
  for (const Grant& grant : grants) {
    stepping.push_back(slots[grant.claim]);
    const Job& job = *stepping.back()->job;
    entries.push_back({job.context_->sequence(),
                       job.tokens().subspan(job.context_->length(), grant.rows), grant.logit_rows,
                       &job.cancelled_});
  }
  const CachePool::Time start = hooks_.now();
  const absl::StatusOr<Logits> logits = stepping.front()->job->backend_->Step(entries);
  if (!logits.ok()) {
    Fail(stepping, logits.status());
    return;
  }
  Account(stepping, entries, hooks_.now() - start);
  int row = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    Deliver(*stepping[i], entries[i], *logits, row);
    row += entries[i].logit_rows;
  }
}

void Scheduler::Account(const std::vector<Slot*>& stepping, const std::vector<StepEntry>& entries,
                        Pace::Seconds taken) {
  const std::shared_ptr<Backend>& backend = stepping.front()->job->backend_;
  std::vector<double> works(entries.size());
  double work = 0;
  int rows = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    const int count = static_cast<int>(entries[i].tokens.size());
    works[i] = WorkOf(backend->info(), stepping[i]->job->context_->length(), count);
    work += works[i];
    rows += count;
  }
  paces_[backend].Record(rows, work, taken);
  shares_.Elapse(taken);
  for (size_t i = 0; i < entries.size(); ++i) {
    shares_.Charge(stepping[i]->job->sponsor_, taken * works[i] / work);
    stepping[i]->ticket = ++tickets_;
    stepping[i]->served = true;
  }
}

void Scheduler::Deliver(Slot& slot, const StepEntry& entry, const Logits& logits, int first_row) {
  Job& job = *slot.job;
  Context& context = *job.context_;
  context.Appended(entry.tokens);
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

void Scheduler::RemoveEnded() {
  bool room_made = false;
  for (Slot& slot : slots_) {
    if (!slot.outcome) continue;
    caches_.Release(*slot.job->context_);
    slot.job->End(*slot.outcome);
    if (!slot.set_aside) room_made = true;
  }
  std::erase_if(slots_, [](const Slot& slot) { return slot.outcome.has_value(); });
  if (room_made) ResumeOldest();
}

void Scheduler::EndAll(const absl::Status& status) {
  for (Slot& slot : slots_) slot.outcome = status;
  RemoveEnded();
}

int Scheduler::wanted_jobs() const {
  return static_cast<int>(
      std::ranges::count_if(slots_, [](const Slot& slot) { return !slot.job->optional_; }));
}

}  // namespace anelmd
