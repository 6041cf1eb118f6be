#include "tests/backend/scripted_backend.h"

#include <algorithm>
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
            .shared_prefill_rows = 8,
            .fork_shares_memory = true},
      ledger_(ledger),
      script_(std::move(script)) {}

absl::Status ScriptedBackend::Charge(Sequence& sequence, size_t tokens) {
  RETURN_IF_ERROR(sequence.account->Charge(static_cast<int64_t>(tokens)));
  for (; tokens > 0; --tokens) {
    sequence.charges.emplace_back(nullptr,
                                  [account = sequence.account](void*) { account->Refund(1); });
  }
  return absl::OkStatus();
}

SequenceId ScriptedBackend::Open() {
  sequences_[SequenceId{++last_id_}].account = ledger_.Account();
  return SequenceId{last_id_};
}

void ScriptedBackend::ChargeTo(SequenceId sequence, std::span<const Quota> quotas) {
  sequences_.at(sequence).account = ledger_.Account(quotas);
}

absl::StatusOr<ForkedSequence> ScriptedBackend::Fork(SequenceId source, int length) {
  if (before_call) RETURN_IF_ERROR(before_call());
  const SequenceId fork = Open();
  sequences_[fork] = sequences_.at(source);
  return ForkedSequence{fork, Truncate(fork, length)};
}

int ScriptedBackend::Truncate(SequenceId sequence, int length) {
  Sequence& found = sequences_.at(sequence);
  if (length < std::ssize(found.tokens)) found.tokens.resize(length - length % checkpoint_interval);
  found.charges.resize(found.tokens.size());
  return static_cast<int>(found.tokens.size());
}

void ScriptedBackend::Close(SequenceId sequence) {
  Truncate(sequence, 0);
  sequences_.erase(sequence);
}

absl::StatusOr<Logits> ScriptedBackend::Step(std::span<const StepEntry> entries) {
  if (before_call) RETURN_IF_ERROR(before_call());
  if (before_step) RETURN_IF_ERROR(before_step());
  int rows = 0;
  int logit_rows = 0;
  for (const StepEntry& entry : entries) {
    rows += static_cast<int>(entry.tokens.size());
    logit_rows += entry.logit_rows;
    ANELM_CHECK(!entry.tokens.empty());
    ANELM_CHECK(std::ssize(sequences_.at(entry.sequence).tokens) + std::ssize(entry.tokens) <=
                info_.context);
  }
  ANELM_CHECK(rows <= info_.rows_per_step && logit_rows <= info_.logit_rows_per_step &&
              std::ssize(entries) <= info_.sequences_per_step);
  for (const StepEntry& entry : entries) {
    absl::Status charged = Charge(sequences_.at(entry.sequence), entry.tokens.size());
    if (charged.ok()) continue;
    for (const StepEntry& other : entries) Truncate(other.sequence, info_.context);
    return charged;
  }
  std::vector<std::pair<int, int>> positions(entries.size());
  std::ranges::transform(entries, positions.begin(), [&](const StepEntry& entry) {
    return std::pair<int, int>(sequences_.at(entry.sequence).tokens.size(), entry.tokens.size());
  });
  if (on_step) on_step(positions);
  logits_.assign(static_cast<size_t>(logit_rows) * info_.vocab_size, 0.0F);
  float* row = logits_.data();
  for (const StepEntry& entry : entries) {
    std::vector<TokenId>& tokens = sequences_.at(entry.sequence).tokens;
    tokens.insert(tokens.end(), entry.tokens.begin(), entry.tokens.end());
    for (int back = entry.logit_rows - 1; back >= 0; --back, row += info_.vocab_size) {
      const TokenId next = script_(std::span(tokens).first(tokens.size() - back));
      row[std::max(next, 0)] = next < 0 ? NAN : 50.0F;
    }
  }
  hidden_.clear();
  for (const StepEntry& entry : entries) {
    const std::span<const TokenId> tokens = sequences_.at(entry.sequence).tokens;
    for (int back = entry.hidden_rows - 1; back >= 0; --back) {
      const TokenId next = script_(tokens.first(tokens.size() - back));
      hidden_.resize(hidden_.size() + info_.hidden_size, next < 0 ? NAN : static_cast<float>(next));
    }
  }
  ++steps;
  rows_computed += rows;
  return Logits{logits_.data(), static_cast<size_t>(info_.vocab_size), info_.vocab_size,
                hidden_.data()};
}

absl::StatusOr<std::vector<std::byte>> ScriptedBackend::Export(SequenceId sequence, int begin,
                                                               int end) {
  if (before_call) RETURN_IF_ERROR(before_call());
  const auto bytes =
      std::as_bytes(std::span(sequences_.at(sequence).tokens).subspan(begin, end - begin));
  return std::vector(bytes.begin(), bytes.end());
}

absl::Status ScriptedBackend::Import(SequenceId sequence, std::span<const std::byte> exported) {
  if (before_call) RETURN_IF_ERROR(before_call());
  std::vector<TokenId> more(exported.size() / sizeof(TokenId));
  Sequence& found = sequences_.at(sequence);
  RETURN_IF_ERROR(Charge(found, more.size()));
  std::memcpy(more.data(), exported.data(), exported.size());
  found.tokens.insert(found.tokens.end(), more.begin(), more.end());
  return absl::OkStatus();
}

}  // namespace anelmd::test
