#include "daemon/backend/kv_ledger.h"

#include "absl/strings/cord.h"
#include "daemon/base/units.h"

namespace anelmd {
namespace {

constexpr char kQuotaPayload[] = "anelm/quota";

}  // namespace

absl::Status KvAccount::Charge(int64_t bytes) {
  int64_t used = used_.load();
  do {
    if (bytes > limit() - used) {
      absl::Status refusal = Error(Reason::kOutOfMemory,
                                   "the KV cache needs {} more, but {} has used {} of {}; raise {}",
                                   FormatBytes(bytes), quota_.holder, FormatBytes(used),
                                   FormatBytes(limit()), quota_.kv_bytes.setting);
      refusal.SetPayload(kQuotaPayload, absl::Cord(quota_.key));
      return refusal;
    }
  } while (!used_.compare_exchange_weak(used, used + bytes));
  absl::Status above = parent_ ? parent_->Charge(bytes) : absl::OkStatus();
  if (!above.ok()) used_ -= bytes;
  return above;
}

void KvAccount::Refund(int64_t bytes) {
  for (KvAccount* account = this; account != nullptr; account = account->parent_.get()) {
    account->used_ -= bytes;
  }
}

std::string SpentQuota(const absl::Status& failure) {
  return std::string(failure.GetPayload(kQuotaPayload).value_or(absl::Cord()));
}

KvLedger::KvLedger(int64_t budget_bytes)
    : whole_(std::make_shared<KvAccount>(
          Quota{.holder = "the daemon", .kv_bytes = {budget_bytes, "--kv-budget"}}, nullptr)) {}

std::shared_ptr<KvAccount> KvLedger::Account(std::span<const Quota> quotas) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<KvAccount> account = whole_;
  for (const Quota& quota : quotas) {
    if (auto known = accounts_[quota.key].lock()) {
      account = std::move(known);
    } else {
      std::erase_if(accounts_, [](const auto& entry) { return entry.second.expired(); });
      account = std::make_shared<KvAccount>(quota, account);
      accounts_[quota.key] = account;
    }
  }
  return account;
}

std::map<std::string, int64_t> KvLedger::UsedByQuota() const {
  std::map<std::string, int64_t> used;
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, known] : accounts_) {
    if (const auto account = known.lock()) used[key] = account->used();
  }
  return used;
}

}  // namespace anelmd
