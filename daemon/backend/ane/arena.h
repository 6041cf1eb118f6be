#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "daemon/backend/paged_backend.h"

namespace anelmd::ane {

// A sequence as a dispatch sees it: all of its positions, of which the last `rows` are new.
struct Need {
  std::span<const PositionId> ids;
  int rows = 0;
};

// The books of one arena on the device: which position has each slot, and what the slot holds.
//
// Slots are given out one at a time, so none is wasted and forks share theirs. A sequence's slots
// rise with position, so attention adds its terms in one order wherever they lie.
class Arena {
 public:
  struct Refill {
    int slot = 0;
    int need = 0;
    int position = 0;
  };

  // The books assume that the caller carries out `zeros` and `refills`, which are in slot order.
  // Each slot then holds zeros or its own position's keys and values.
  struct Seating {
    std::vector<std::vector<int32_t>> slots;  // for each position of each need
    std::vector<int32_t> zeros;
    std::vector<Refill> refills;
  };

  // The device's buffers start zeroed.
  explicit Arena(int slots) : slots_(slots) {}

  // Gives a slot to every position, evicting the least recently used others as needed. There must
  // be no more distinct positions than slots.
  Seating Seat(std::span<const Need> needs);

  // The graph has written these new positions into their slots.
  void Written(std::span<const PositionId> ids);

  // Frees the slots of a sequence's last positions.
  void Forget(std::span<const PositionId> ids);

  // After a failed dispatch, which may have left anything in any slot.
  void Distrust();

  // The slots that hold what they should not, in order. The books assume that they are zeroed.
  std::vector<int32_t> TakeStale();

 private:
  static constexpr PositionId kNone{0};
  static constexpr PositionId kUnknown{~uint64_t{0}};

  struct Slot {
    PositionId owner = kNone;
    PositionId content = kNone;  // kNone is zeros
    uint64_t last_use = 0;
  };

  bool TrySeat(std::span<const Need> needs, std::vector<std::vector<int32_t>>& seats);
  int FreeSlotAbove(int floor);
  void EvictThrough(uint64_t last_use);

  std::vector<Slot> slots_;
  // With any position, it has all the earlier ones of its sequence.
  std::unordered_map<PositionId, int32_t> slot_of_;
  uint64_t clock_ = 0;
};

}  // namespace anelmd::ane
