#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "daemon/backend/backend.h"
#include "daemon/backend/kv_ledger.h"

namespace anelmd::test {

// A backend with no weights, whose logits favour whatever token a script names. Each token that it
// holds costs one byte of the ledger, which forks share. Given a hidden size, every value of a
// hidden state is the id of that token.
class ScriptedBackend final : public Backend {
 public:
  // The token to follow `history`. A negative one gives NaN logits.
  using Script = std::function<TokenId(std::span<const TokenId> history)>;

  ScriptedBackend(KvLedger& ledger, Script script, int vocab_size = 100, int context = 4096);

  [[nodiscard]] const BackendInfo& info() const override { return info_; }
  SequenceId Open() override;
  void ChargeTo(SequenceId sequence, std::span<const Quota> quotas) override;
  absl::StatusOr<ForkedSequence> Fork(SequenceId source, int length) override;
  int Truncate(SequenceId sequence, int length) override;
  void Close(SequenceId sequence) override;
  absl::StatusOr<std::optional<Progress>> Prepare(int length, const Waker& waker) override {
    return prepare ? prepare(length, waker) : Backend::Prepare(length, waker);
  }
  absl::StatusOr<Logits> Step(std::span<const StepEntry> entries) override;
  absl::StatusOr<std::vector<std::byte>> Export(SequenceId sequence, int begin, int end) override;
  absl::Status Import(SequenceId sequence, std::span<const std::byte> exported) override;

  // Call before it is used.
  BackendInfo& mutable_info() { return info_; }

  // Told the positions that a step computes, as the first and a count for each entry.
  std::function<void(std::span<const std::pair<int, int>>)> on_step;
  // Stands in for Prepare(), if set.
  std::function<absl::StatusOr<std::optional<Progress>>(int length, const Waker&)> prepare;
  // Runs first in each step, which fails with it.
  std::function<absl::Status()> before_step;
  // The same for every call that can fail: a step, a fork, an export and an import.
  std::function<absl::Status()> before_call;
  // Truncating rounds down to a multiple of this, as in a backend that rewinds to checkpoints.
  int checkpoint_interval = 1;
  std::atomic<int> steps = 0;
  std::atomic<int> rows_computed = 0;

 private:
  struct Sequence {
    std::vector<TokenId> tokens;
    std::vector<std::shared_ptr<void>> charges;  // one for each token
    std::shared_ptr<KvAccount> account;
  };

  static absl::Status Charge(Sequence& sequence, size_t tokens);

  BackendInfo info_;
  KvLedger& ledger_;
  Script script_;
  std::map<SequenceId, Sequence> sequences_;
  uint64_t last_id_ = 0;
  std::vector<float> logits_, hidden_;
};

}  // namespace anelmd::test
