#include "daemon/backend/step_check.h"

#include <algorithm>
#include <cstdint>

namespace anelmd {

absl::Status CheckEntries(const BackendInfo& info, std::span<const StepEntry> entries,
                          absl::FunctionRef<int(SequenceId)> length_of) {
  int64_t rows = 0;
  int64_t logit_rows = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    const StepEntry& entry = entries[i];
    const int64_t count = std::ssize(entry.tokens);
    rows += count;
    logit_rows += entry.logit_rows;
    const bool repeated =
        std::ranges::count(entries.first(i), entry.sequence, &StepEntry::sequence) > 0;
    const int64_t most_hidden = info.hidden_size > 0 ? count : 0;
    if (count == 0 || entry.logit_rows < 0 || entry.logit_rows > count || entry.hidden_rows < 0 ||
        entry.hidden_rows > most_hidden || repeated) {
      return Error(Reason::kInvalidRequest, "entry {} of a step is malformed", i);
    }
    if (const int64_t length = length_of(entry.sequence) + count; length > info.context) {
      return Error(Reason::kInvalidRequest, "a step would make a sequence of {} tokens, over {}",
                   length, info.context);
    }
    for (const TokenId token : entry.tokens) {
      if (token < 0 || token >= info.vocab_size) {
        return Error(Reason::kInvalidRequest, "token id {} is outside the model's {} rows", token,
                     info.vocab_size);
      }
    }
  }
  if (entries.empty() || std::ssize(entries) > info.sequences_per_step ||
      rows > info.rows_per_step || logit_rows > info.logit_rows_per_step) {
    return Error(Reason::kInvalidRequest,
                 "a step has {} sequences, {} rows and {} logit rows; the limits are {}, {} and {}",
                 entries.size(), rows, logit_rows, info.sequences_per_step, info.rows_per_step,
                 info.logit_rows_per_step);
  }
  return absl::OkStatus();
}

}  // namespace anelmd
