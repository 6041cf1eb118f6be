#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace anelmd {

// The one account of the memory that weights take, on whichever device. Thread-safe.
class WeightMemory {
 public:
  explicit WeightMemory(int64_t budget_bytes) : budget_(budget_bytes) {}

  // The sole right to spend, so that each load knows what is left. Making one may block.
  class Turn {
   public:
    explicit Turn(WeightMemory& memory) : memory_(memory), lock_(memory.mutex_) {}

    [[nodiscard]] int64_t left() const {
      std::erase_if(memory_.charges_, [](const auto& charge) { return charge.first.expired(); });
      int64_t left = memory_.budget_;
      for (const auto& [owner, bytes] : memory_.charges_) left -= bytes;
      return left;
    }

    // For as long as `owner` lives.
    void Charge(const std::shared_ptr<const void>& owner, int64_t bytes) const {
      memory_.charges_.emplace_back(owner, bytes);
    }

   private:
    WeightMemory& memory_;
    const std::lock_guard<std::mutex> lock_;
  };

  [[nodiscard]] int64_t budget() const { return budget_; }

 private:
  const int64_t budget_;
  std::mutex mutex_;
  std::vector<std::pair<std::weak_ptr<const void>, int64_t>> charges_;
};

}  // namespace anelmd
