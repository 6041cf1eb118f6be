#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "daemon/base/status.h"
#include "daemon/config/quota.h"

namespace anelmd {

// The KV memory that is charged to one quota. Accounts nest as quotas do, and a charge counts in
// every account above it. Thread-safe.
class KvAccount {
 public:
  KvAccount(Quota quota, std::shared_ptr<KvAccount> parent)
      : quota_(std::move(quota)), parent_(std::move(parent)) {}

  // OUT_OF_MEMORY, and nothing is charged, if `bytes` would pass a limit.
  absl::Status Charge(int64_t bytes);
  void Refund(int64_t bytes);

  [[nodiscard]] int64_t used() const { return used_; }
  [[nodiscard]] int64_t limit() const { return quota_.kv_bytes.most; }

 private:
  const Quota quota_;
  const std::shared_ptr<KvAccount> parent_;
  std::atomic<int64_t> used_ = 0;
};

// The key of the quota that refused a charge; empty for the budget itself, or any other failure.
std::string SpentQuota(const absl::Status& failure);

// The daemon's one record of KV memory, which every backend charges. Thread-safe.
class KvLedger {
 public:
  explicit KvLedger(int64_t budget_bytes);

  // The account of the last of some nested quotas; with none, that of the whole budget.
  std::shared_ptr<KvAccount> Account(std::span<const Quota> quotas = {});

  [[nodiscard]] int64_t used() const { return whole_->used(); }
  [[nodiscard]] int64_t budget() const { return whole_->limit(); }

  // What each quota holds, by its key.
  [[nodiscard]] std::map<std::string, int64_t> UsedByQuota() const;

 private:
  const std::shared_ptr<KvAccount> whole_;
  mutable std::mutex mutex_;
  std::map<std::string, std::weak_ptr<KvAccount>> accounts_;  // guarded by `mutex_`
};

}  // namespace anelmd
