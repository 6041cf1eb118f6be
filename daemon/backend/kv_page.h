#pragma once

#include <cstdint>
#include <memory>

#include "daemon/backend/kv_ledger.h"
#include "daemon/base/status.h"
#include "daemon/platform/memory.h"

namespace anelmd {

// Zeroed memory that is charged to an account for as long as it lives, whoever comes to share it.
class KvPage {
 public:
  // OUT_OF_MEMORY if the account or the system has no room.
  static absl::StatusOr<std::shared_ptr<KvPage>> Allocate(const std::shared_ptr<KvAccount>& account,
                                                          int64_t bytes);

  KvPage(const KvPage&) = delete;
  KvPage& operator=(const KvPage&) = delete;
  ~KvPage() { account_->Refund(bytes_); }

  [[nodiscard]] uint16_t* data() const { return reinterpret_cast<uint16_t*>(memory_.data()); }

 private:
  KvPage(std::shared_ptr<KvAccount> account, int64_t bytes, PageBuffer memory);

  std::shared_ptr<KvAccount> account_;
  int64_t bytes_;
  PageBuffer memory_;
};

}  // namespace anelmd
