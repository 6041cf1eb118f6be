#include "daemon/backend/kv_page.h"

namespace anelmd {

absl::StatusOr<std::shared_ptr<KvPage>> KvPage::Allocate(const std::shared_ptr<KvAccount>& account,
                                                         int64_t bytes) {
  RETURN_IF_ERROR(account->Charge(bytes));
  absl::StatusOr<PageBuffer> memory = PageBuffer::Allocate(bytes);
  if (!memory.ok()) {
    account->Refund(bytes);
    return memory.status();
  }
  return std::shared_ptr<KvPage>(new KvPage(account, bytes, *std::move(memory)));
}

KvPage::KvPage(std::shared_ptr<KvAccount> account, int64_t bytes, PageBuffer memory)
    : account_(std::move(account)), bytes_(bytes), memory_(std::move(memory)) {}

}  // namespace anelmd
