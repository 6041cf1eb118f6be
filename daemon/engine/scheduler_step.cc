// How the scheduler carries out a step that it has planned.

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

#include "daemon/base/out_of_memory.h"
#include "daemon/engine/logits.h"
#include "daemon/engine/scheduler.h"

namespace anelmd {

std::vector<std::shared_ptr<Job>> Scheduler::Run(const std::vector<Slot*>& slots,
                                                 const std::vector<Grant>& grants) {
  std::vector<Slot*> stepping;
  std::vector<StepEntry> entries;
  for (const Grant& grant : grants) {
    stepping.push_back(slots[grant.claim]);
    const Job& job = *stepping.back()->job;
    entries.push_back({job.context_->sequence(),
                       job.tokens().subspan(job.context_->length(), grant.rows), grant.logit_rows,
                       &job.cancelled_});
    if (!job.WantsHidden()) continue;
    entries.back().hidden_rows =
        std::max(0, job.context_->length() + grant.rows - job.logits_from_);
  }
  const GuessTerms terms = TermsFor(stepping);
  // Guesses must not slow a higher priority.
  const auto priority_of = [](const Slot* slot) { return slot->job->sponsor_.priority; };
  const Priority highest = priority_of(std::ranges::min(slots, {}, priority_of));
  const auto may_guess = [&](const Slot* slot) {
    return terms.most > 0 && priority_of(slot) == highest && !slot->outcome;
  };
  const std::vector<StepEntry> plain = entries;
  bool guessing = false;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (may_guess(stepping[i]) && AddGuesses(*stepping[i], entries[i], terms)) guessing = true;
  }

  Backend& backend = *stepping.front()->job->backend_;
  const CachePool::Time start = hooks_.now();
  absl::StatusOr<Logits> logits = backend.Step(entries);
  // No cache is evicted, and no reply fails, for lack of room for guesses.
  if (guessing && ReasonOf(logits.status()) == Reason::kOutOfMemory) {
    entries = plain;
    logits = backend.Step(entries);
  }
  if (!logits.ok()) {
    Fail(stepping, logits.status());
    return {};
  }
  Account(stepping, entries, hooks_.now() - start);
  std::vector<std::shared_ptr<Job>> helpers;
  const int width = backend.info().hidden_size;
  const Logits states{logits->hidden, static_cast<size_t>(width), width};
  int row = 0;
  int state_row = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    const bool hidden = entries[i].hidden_rows > 0;
    Deliver(*stepping[i], entries[i], hidden ? states : *logits, hidden ? state_row : row);
    row += entries[i].logit_rows;
    state_row += entries[i].hidden_rows;
    if (!may_guess(stepping[i])) continue;
    if (auto helper = stepping[i]->job->Helper(terms)) helpers.push_back(std::move(helper));
  }
  return helpers;
}

// A step with a prompt in it has no time to spare.
GuessTerms Scheduler::TermsFor(const std::vector<Slot*>& stepping) {
  int longest = 0;
  std::set<std::string_view> apps;
  for (const Slot* slot : stepping) {
    const Job& job = *slot->job;
    if (job.context_->length() + 1 != std::ssize(job.tokens_)) return {};
    longest = std::max(longest, job.context_->length());
    apps.insert(job.sponsor_.quotas.empty() ? ""
                                            : std::string_view(job.sponsor_.quotas.back().key));
  }
  const std::shared_ptr<Backend>& backend = stepping.front()->job->backend_;
  return paces_[backend].TermsFor(backend->info(), static_cast<int>(stepping.size()),
                                  static_cast<int>(apps.size()), longest);
}

bool Scheduler::AddGuesses(Slot& slot, StepEntry& entry, GuessTerms terms) {
  Job& job = *slot.job;
  slot.guessing = job.Guess(terms);
  if (slot.guessing.empty()) return false;
  // Nobody waits for what only guesses need, so the waker is one that ends here.
  const auto wait =
      job.backend_->Prepare(static_cast<int>(job.tokens_.size() + slot.guessing.size()),
                            std::make_shared<const std::function<void()>>([] {}));
  if (!wait.ok() || wait->has_value()) return false;
  slot.guessing.insert(slot.guessing.begin(), job.tokens_.back());
  entry.tokens = slot.guessing;
  entry.logit_rows = static_cast<int>(slot.guessing.size());
  return true;
}

void Scheduler::Account(const std::vector<Slot*>& stepping, const std::vector<StepEntry>& entries,
                        Pace::Seconds taken) {
  const std::shared_ptr<Backend>& backend = stepping.front()->job->backend_;
  std::vector<double> works(entries.size());
  double work = 0;
  int rows = 0;
  int logit_rows = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    const int count = static_cast<int>(entries[i].tokens.size());
    works[i] = WorkOf(backend->info(), stepping[i]->job->context_->length(), count);
    work += works[i];
    rows += count;
    logit_rows += entries[i].logit_rows;
  }
  paces_[backend].Record(rows, logit_rows, work, taken);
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
  const int known = static_cast<int>(job.tokens_.size());
  const int guesses = context.length() - known;
  for (int row = first_row; row < first_row + entry.logit_rows + entry.hidden_rows; ++row) {
    const size_t position = job.logits_from_;
    if (position == job.tokens_.size() || job.tokens_[position] != context.tokens()[position])
      break;
    if (absl::Status finite = CheckFinite(logits.Row(row)); !finite.ok()) {
      // What overflowed is in the cache too.
      context.Clear();
      slot.outcome = std::move(finite);
      return;
    }
    if (!job.CanUseLogits()) {
      slot.kept_logits.assign(logits.Row(row).begin(), logits.Row(row).end());
      break;
    }
    if (!UseRow(slot, logits.Row(row))) return;
  }
  const bool kept = !slot.kept_logits.empty();
  if (guesses > 0) {
    const int valid = job.logits_from_ + (kept ? 1 : 0);
    job.Guessed(guesses, valid - known);
    context.KeepPrefixOf(job.tokens().first(valid));
  }
  if (kept) return;
  if (context.length() == std::ssize(job.tokens_)) {
    slot.outcome = absl::OkStatus();
  } else {
    job.Advanced(context.length());
  }
}

bool Scheduler::UseRow(Slot& slot, std::span<const float> logits) {
  Job& job = *slot.job;
  absl::Status status = CatchOutOfMemory([&] { return job.UseLogits(job.logits_from_++, logits); });
  if (status.ok()) return true;
  slot.outcome = std::move(status);
  return false;
}

void Scheduler::UseKeptLogits(Slot& slot) {
  Job& job = *slot.job;
  if (slot.kept_logits.empty() || !job.CanUseLogits()) return;
  if (!UseRow(slot, std::exchange(slot.kept_logits, {}))) return;
  if (job.logits_from_ == std::ssize(job.tokens_)) slot.outcome = absl::OkStatus();
}

}  // namespace anelmd
