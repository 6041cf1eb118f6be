#pragma once

#include <cstdint>
#include <memory>

#include "daemon/backend/kv_ledger.h"
#include "daemon/base/status.h"
#include "daemon/platform/memory.h"

namespace anelmd {

// Zeroed memory that is charged to the ledger for as long as it lives.
class KvPage {
 public:
  // OUT_OF_MEMORY if the budget or the system has no room. The ledger must outlive the page.
  static absl::StatusOr<std::shared_ptr<KvPage>> Allocate(KvLedger& ledger, int64_t bytes);

  KvPage(const KvPage&) = delete;
  KvPage& operator=(const KvPage&) = delete;
  ~KvPage() { ledger_.Refund(bytes_); }

  [[nodiscard]] uint16_t* data() const { return reinterpret_cast<uint16_t*>(memory_.data()); }

 private:
  KvPage(KvLedger& ledger, int64_t bytes, PageBuffer memory);

  KvLedger& ledger_;
  int64_t bytes_;
  PageBuffer memory_;
};

}  // namespace anelmd
