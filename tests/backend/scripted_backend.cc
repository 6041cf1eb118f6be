#include "tests/backend/scripted_backend.h"

#include <cmath>
#include <cstring>

namespace anelmd::test {

ScriptedBackend::ScriptedBackend(KvLedger& ledger, Script script, int vocab_size, int context)
    : info_{.name = "scripted",
            .weights = "none",
            .vocab_size = vocab_size,
            .context = context,
            .rows_per_step = 32,
            .logit_rows_per_step = 8,
            .sequences_per_step = 8,
            .shared_prefill_rows = 8},
      ledger_(ledger),
      script_(std::move(script)) {}

absl::Status ScriptedBackend::Charge(int64_t tokens) {
  return ledger_.TryCharge(tokens) ? absl::OkStatus() : Error(Reason::kOutOfMemory, "no KV left");
}

SequenceId ScriptedBackend::Open() {
  return sequences_.try_emplace(SequenceId{++last_id_}).first->first;
}

absl::StatusOr<ForkedSequence> ScriptedBackend::Fork(SequenceId source, int length) {
  RETURN_IF_ERROR(Charge(std::ssize(sequences_.at(source))));
  const SequenceId fork = Open();
  sequences_[fork] = sequences_.at(source);
  return ForkedSequence{fork, Truncate(fork, length)};
}

int ScriptedBackend::Truncate(SequenceId sequence, int length) {
  std::vector<TokenId>& tokens = sequences_.at(sequence);
  if (length < std::ssize(tokens)) {
    length -= length % checkpoint_interval;
    ledger_.Refund(std::ssize(tokens) - length);
    tokens.resize(length);
  }
  return static_cast<int>(tokens.size());
}

void ScriptedBackend::Close(SequenceId sequence) {
  Truncate(sequence, 0);
  sequences_.erase(sequence);
}

absl::StatusOr<Logits> ScriptedBackend::Step(std::span<const StepEntry> entries) {
  if (before_step) RETURN_IF_ERROR(before_step());
  int rows = 0;
  int logit_rows = 0;
  for (const StepEntry& entry : entries) {
    rows += static_cast<int>(entry.tokens.size());
    logit_rows += entry.logit_rows;
    ANELM_CHECK(!entry.tokens.empty());
    ANELM_CHECK(std::ssize(sequences_.at(entry.sequence)) + std::ssize(entry.tokens) <=
                info_.context);
  }
  ANELM_CHECK(rows <= info_.rows_per_step && logit_rows <= info_.logit_rows_per_step &&
              std::ssize(entries) <= info_.sequences_per_step);
  RETURN_IF_ERROR(Charge(rows));
  logits_.assign(static_cast<size_t>(logit_rows) * info_.vocab_size, 0.0F);
  float* row = logits_.data();
  for (const StepEntry& entry : entries) {
    std::vector<TokenId>& tokens = sequences_.at(entry.sequence);
    tokens.insert(tokens.end(), entry.tokens.begin(), entry.tokens.end());
    for (int back = entry.logit_rows - 1; back >= 0; --back, row += info_.vocab_size) {
      const TokenId next = script_(std::span(tokens).first(tokens.size() - back));
      row[std::max(next, 0)] = next < 0 ? NAN : 50.0F;
    }
  }
  ++steps;
  rows_computed += rows;
  return Logits{logits_.data(), static_cast<size_t>(info_.vocab_size), info_.vocab_size};
}

absl::StatusOr<std::vector<std::byte>> ScriptedBackend::Export(SequenceId sequence, int begin,
                                                               int end) {
  const auto bytes = std::as_bytes(std::span(sequences_.at(sequence)).subspan(begin, end - begin));
  return std::vector(bytes.begin(), bytes.end());
}

absl::Status ScriptedBackend::Import(SequenceId sequence, std::span<const std::byte> exported) {
  std::vector<TokenId> more(exported.size() / sizeof(TokenId));
  RETURN_IF_ERROR(Charge(std::ssize(more)));
  std::memcpy(more.data(), exported.data(), exported.size());
  sequences_.at(sequence).insert(sequences_.at(sequence).end(), more.begin(), more.end());
  return absl::OkStatus();
}

}  // namespace anelmd::test
