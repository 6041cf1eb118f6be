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
    explicit Turn(WeightMemory& memory) : memory_(memory), lock_(memory.turn_mutex_) {}

    [[nodiscard]] int64_t left() const { return memory_.budget_ - memory_.used(); }

    // For as long as `owner` lives.
    void Charge(const std::shared_ptr<const void>& owner, int64_t bytes) const {
      const std::scoped_lock lock(memory_.mutex_);
      std::erase_if(memory_.charges_, [](const auto& charge) { return charge.first.expired(); });
      memory_.charges_.emplace_back(owner, bytes);
    }

   private:
    WeightMemory& memory_;
    const std::lock_guard<std::mutex> lock_;
  };

  [[nodiscard]] int64_t budget() const { return budget_; }

  // Does not wait for a turn.
  [[nodiscard]] int64_t used() const {
    const std::scoped_lock lock(mutex_);
    int64_t used = 0;
    for (const auto& [owner, bytes] : charges_) used += owner.expired() ? 0 : bytes;
    return used;
  }

 private:
  const int64_t budget_;
  std::mutex turn_mutex_;
  mutable std::mutex mutex_;  // guards the charges
  std::vector<std::pair<std::weak_ptr<const void>, int64_t>> charges_;
};

}  // namespace anelmd
