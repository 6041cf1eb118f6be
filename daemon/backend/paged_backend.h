#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "daemon/backend/backend.h"
#include "daemon/backend/kv_layout.h"
#include "daemon/backend/kv_ledger.h"
#include "daemon/backend/kv_page.h"

namespace anelmd {

// Position p is in slot p % kPageTokens of page p / kPageTokens. Slots past the length hold stale
// but finite values.
struct PagedSequence {
  std::vector<std::shared_ptr<KvPage>> pages;
  int length = 0;
};

// A checked step entry. Its sequence has its old length, and unshared pages for the new tokens.
struct PagedEntry {
  const PagedSequence* sequence = nullptr;
  std::span<const TokenId> tokens;
  int logit_rows = 0;
};

// All of a backend but the arithmetic, for those whose KV lives in host pages. A fork shares
// pages, and copies one only to write to it. Exports pass between any two of these backends.
class PagedBackend : public Backend {
 public:
  [[nodiscard]] const BackendInfo& info() const final { return info_; }
  SequenceId Open() final;
  absl::StatusOr<ForkedSequence> Fork(SequenceId source, int length) final;
  int Truncate(SequenceId sequence, int length) final;
  void Close(SequenceId sequence) final;
  absl::StatusOr<Logits> Step(std::span<const StepEntry> entries) final;
  absl::StatusOr<std::vector<std::byte>> Export(SequenceId sequence, int begin, int end) final;
  absl::Status Import(SequenceId sequence, std::span<const std::byte> exported) final;

 protected:
  // Lowers `info.context` to what the ledger's budget holds. The ledger must outlive the backend.
  PagedBackend(BackendInfo info, const KvLayout& layout, KvLedger& ledger);

  [[nodiscard]] const KvLayout& layout() const { return layout_; }

  // Writes the new tokens' keys and values, which must be finite, and gives the logits.
  virtual absl::StatusOr<Logits> Compute(std::span<const PagedEntry> entries) = 0;

 private:
  PagedSequence& Find(SequenceId sequence);
  absl::Status CheckStep(std::span<const StepEntry> entries);
  absl::Status MakeRoom(PagedSequence& sequence, int tokens);

  BackendInfo info_;
  KvLayout layout_;
  KvLedger& ledger_;
  std::unordered_map<SequenceId, PagedSequence> sequences_;
  uint64_t last_id_ = 0;
};

}  // namespace anelmd
