#pragma once

#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "daemon/backend/backend.h"
#include "daemon/backend/kv_layout.h"
#include "daemon/backend/kv_ledger.h"
#include "daemon/backend/kv_page.h"

namespace anelmd {

// Names the keys and values of one position for as long as they stay the same, so that a copy
// elsewhere can name its source. Forks share ids, and then share all earlier ones too. Never 0.
enum class PositionId : uint64_t {};

// Position p is in slot p % kPageTokens of page p / kPageTokens. Slots past the length hold stale
// but finite values.
struct PagedSequence {
  std::vector<std::shared_ptr<KvPage>> pages;
  std::vector<PositionId> ids;  // one for each position
  int length = 0;
  std::shared_ptr<KvAccount> account;  // for its new pages

  // Compute() may change these two.
  std::optional<int> overflowed_at;  // pages are wrong from here on, until it is truncated away
  int failed_tries = 0;              // at its current step
};

// A checked step entry. Its sequence has its old length, and ids and unshared pages for the new
// tokens.
struct PagedEntry {
  PagedSequence* sequence = nullptr;
  std::span<const TokenId> tokens;
  int logit_rows = 0;
  const std::atomic<bool>* unwanted = nullptr;
  int hidden_rows = 0;
};

// What the numbers in a backend's pages mean.
struct KvEncoding {
  int32_t variant = 0;      // 0 for the model's own keys and values
  uint16_t limit = 0x7C00;  // every magnitude is below this fp16 value, by default infinity
};

// All of a backend but the arithmetic, for those whose KV lives in host pages. A fork shares
// pages, and copies one only to write to it. Exports pass between any two of these backends whose
// encodings are the same variant.
class PagedBackend : public Backend {
 public:
  [[nodiscard]] const BackendInfo& info() const final { return info_; }
  SequenceId Open() final;
  void ChargeTo(SequenceId sequence, std::span<const Quota> quotas) final;
  absl::StatusOr<ForkedSequence> Fork(SequenceId source, int length) final;
  int Truncate(SequenceId sequence, int length) final;
  void Close(SequenceId sequence) final;
  absl::StatusOr<Logits> Step(std::span<const StepEntry> entries) final;
  absl::StatusOr<std::vector<std::byte>> Export(SequenceId sequence, int begin, int end) final;
  absl::Status Import(SequenceId sequence, std::span<const std::byte> exported) final;

 protected:
  // Lowers `info.context` to what the ledger's budget holds. The ledger must outlive the backend.
  PagedBackend(BackendInfo info, const KvLayout& layout, KvLedger& ledger,
               KvEncoding encoding = {});

  [[nodiscard]] const KvLayout& layout() const { return layout_; }

  // Writes the new tokens' keys and values, which must be finite, and gives the logits.
  virtual absl::StatusOr<Logits> Compute(std::span<const PagedEntry> entries) = 0;

  // Told of positions that no sequence holds any more, among them those of a failed step.
  virtual void Forget(std::span<const PositionId> /*ids*/) {}

 private:
  void DropPastLength(PagedSequence& sequence);
  PagedSequence& Find(SequenceId sequence);
  absl::Status CheckStep(std::span<const StepEntry> entries);
  absl::Status MakeRoom(PagedSequence& sequence, int tokens);

  BackendInfo info_;
  KvLayout layout_;
  KvEncoding encoding_;
  KvLedger& ledger_;
  std::unordered_map<SequenceId, PagedSequence> sequences_;
  uint64_t last_id_ = 0;
  uint64_t last_position_id_ = 0;
};

}  // namespace anelmd
