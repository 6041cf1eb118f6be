#include "daemon/backend/kv_page.h"

#include "daemon/base/units.h"

namespace anelmd {

absl::StatusOr<std::shared_ptr<KvPage>> KvPage::Allocate(KvLedger& ledger, int64_t bytes) {
  if (!ledger.TryCharge(bytes)) {
    return Error(Reason::kOutOfMemory,
                 "the KV cache needs {} more, but {} of its {} are in use; raise --kv-budget",
                 FormatBytes(bytes), FormatBytes(ledger.used()), FormatBytes(ledger.budget()));
  }
  absl::StatusOr<PageBuffer> memory = PageBuffer::Allocate(bytes);
  if (!memory.ok()) {
    ledger.Refund(bytes);
    return memory.status();
  }
  return std::shared_ptr<KvPage>(new KvPage(ledger, bytes, *std::move(memory)));
}

KvPage::KvPage(KvLedger& ledger, int64_t bytes, PageBuffer memory)
    : ledger_(ledger), bytes_(bytes), memory_(std::move(memory)) {}

}  // namespace anelmd
