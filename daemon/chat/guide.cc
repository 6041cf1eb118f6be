#include "daemon/chat/guide.h"

#include <algorithm>
#include <utility>

namespace anelmd {
namespace {

void Set(Guide::Mask& mask, TokenId token, bool allowed) {
  if (token < 0 || token / 32 >= std::ssize(mask)) return;
  const uint32_t bit = 1U << (token % 32);
  mask[token / 32] = allowed ? mask[token / 32] | bit : mask[token / 32] & ~bit;
}

absl::Status GaveUp(std::string_view cause) {
  return Error(Reason::kInvalidConstraint,
               "the reply could not be held to its schema or grammar: {}; simplify that", cause);
}

}  // namespace

Guide::Guide(const Vocabulary& vocabulary, const ReplyForm& form, Rules rules, Branches branches)
    : vocabulary_(vocabulary),
      form_(form),
      rules_(std::move(rules)),
      branches_(std::move(branches)) {
  if (form.thought == Thought::kMayOpen) phase_ = Phase::kOpening;
  if (form.thought == Thought::kOpen) phase_ = Phase::kThought;
}

Guide::Mask Guide::Only(std::span<const TokenId> tokens) const {
  Mask mask((vocabulary_.entries().size() + 31) / 32);
  for (const TokenId token : tokens) Set(mask, token, true);
  return mask;
}

Guide::Mask Guide::AllBut(std::span<const TokenId> tokens) const {
  Mask mask = Only(tokens);
  for (uint32_t& word : mask) word = ~word;
  return mask;
}

absl::StatusOr<Guide::Mask> Guide::Next() {
  if (!forced_.empty()) return Only(std::span(forced_).first(1));
  if (phase_ == Phase::kThought) {
    // An answer or a call is owed.
    return branches_.free || branches_.other_text ? Mask() : AllBut(form_.end_tokens);
  }
  ASSIGN_OR_RETURN(Mask mask, NextInAnswer());
  if (phase_ == Phase::kOpening) Set(mask, form_.thought_open, true);
  return mask;
}

absl::StatusOr<Guide::Mask> Guide::NextInAnswer() {
  if (branches_.free) return rules_.forbidden ? AllBut({&*rules_.forbidden, 1}) : Mask();
  Mask mask = Only({});
  bool may_end = false;
  for (auto* branch : {&branches_.answer, &branches_.calls, &branches_.other_text}) {
    if (!*branch) continue;
    const absl::StatusOr<bool> ends = (*branch)->Allow(mask);
    if (!ends.ok()) return GaveUp(MessageOf(ends.status()));
    may_end = may_end || *ends;
  }
  for (const TokenId token : form_.end_tokens) Set(mask, token, may_end);
  if (std::ranges::all_of(mask, [](uint32_t word) { return word == 0; })) {
    return GaveUp("none of the model's tokens may come next");
  }
  return mask;
}

absl::Status Guide::Take(TokenId token) {
  if (!forced_.empty()) {
    forced_.erase(forced_.begin());
  } else if (phase_ == Phase::kOpening && token == form_.thought_open) {
    phase_ = Phase::kThought;
  } else if (phase_ != Phase::kThought) {
    const bool blank = !vocabulary_.GivesText(token) || IsBlank(vocabulary_.entries()[token].bytes);
    RETURN_IF_ERROR(TakeInAnswer(token));
    if (!blank || !branches_.free || form_.exact) phase_ = Phase::kAnswer;
  } else if (token == form_.thought_close) {
    phase_ = Phase::kAnswer;
    if (form_.exact) forced_ = rules_.after_thought;
  } else if (++thought_tokens_ == rules_.thought_budget) {
    EndThoughtAtBudget();
  }
  return absl::OkStatus();
}

void Guide::EndThoughtAtBudget() {
  phase_ = Phase::kAnswer;
  forced_ = rules_.line_end;
  forced_.push_back(form_.thought_close);
  forced_.insert(forced_.end(), rules_.after_thought.begin(), rules_.after_thought.end());
}

absl::Status Guide::TakeInAnswer(TokenId token) {
  if (branches_.free) {
    if (!branches_.calls || token != form_.calls->marker()) return absl::OkStatus();
    branches_.free = false;
  }
  absl::Status failure;
  for (auto* branch : {&branches_.answer, &branches_.calls, &branches_.other_text}) {
    if (!*branch) continue;
    if (absl::Status taken = (*branch)->Take(token); !taken.ok()) {
      failure = std::move(taken);
      branch->reset();
    }
  }
  if (branches_.other_text && !branches_.calls) {
    branches_.other_text.reset();
    branches_.free = true;
  }
  if (branches_.free || branches_.answer || branches_.calls) return absl::OkStatus();
  return GaveUp(MessageOf(failure));
}

}  // namespace anelmd
