#pragma once

#include <atomic>
#include <cstdint>

namespace anelmd {

// The daemon's one account of KV memory, which every backend charges. Thread-safe.
class KvLedger {
 public:
  explicit KvLedger(int64_t budget_bytes) : budget_(budget_bytes) {}

  // False, and nothing is charged, if `bytes` would pass the budget.
  [[nodiscard]] bool TryCharge(int64_t bytes) {
    int64_t used = used_.load();
    do {
      if (bytes > budget_ - used) return false;
    } while (!used_.compare_exchange_weak(used, used + bytes));
    return true;
  }

  void Refund(int64_t bytes) { used_ -= bytes; }

  [[nodiscard]] int64_t used() const { return used_; }
  [[nodiscard]] int64_t budget() const { return budget_; }

 private:
  const int64_t budget_;
  std::atomic<int64_t> used_ = 0;
};

}  // namespace anelmd
