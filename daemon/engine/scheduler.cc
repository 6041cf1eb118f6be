#include "daemon/engine/scheduler.h"

#include <algorithm>

#include "daemon/engine/drafter.h"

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
      continue;
    }
    UseKeptLogits(slot);
    if (!slot.outcome) AskBackend(slot);
  }
  RemoveEnded();

  const std::vector<Slot*> slots = RunnableSlots();
  if (slots.empty()) return false;
  const std::vector<std::shared_ptr<Job>> helpers = Run(slots, Plan(slots, brief));
  RemoveEnded();
  for (const std::shared_ptr<Job>& helper : helpers) {
    Add(helper);
    if (!slots_.empty() && slots_.back().job == helper) slots_.back().helper = true;
  }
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
    if (!slot.sits_out() && !slot.set_aside) runnable.push_back(&slot);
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
    // A round of guesses goes before its app's replies, which then step together.
    const bool first = slot->helper && length - position <= Drafter::kShortBacklog;
    const bool hidden = job.WantsHidden();
    claims.push_back({&backend, paces_[job.backend_].Allow(backend), length - position,
                      hidden ? 0 : length - job.logits_from_, position, first ? 0 : slot->ticket,
                      job.sponsor_.priority, standings[claims.size()], hidden});
    waiting[static_cast<size_t>(job.sponsor_.priority)] = true;
    if (!slot->served && !slot->helper && job.sponsor_.priority == highest) newcomer = true;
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

void Scheduler::RemoveEnded() {
  bool room_made = false;
  for (Slot& slot : slots_) {
    if (!slot.outcome) continue;
    caches_.Release(*slot.job->context_);
    slot.job->End(*slot.outcome);
    if (!slot.set_aside && !slot.helper) room_made = true;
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
