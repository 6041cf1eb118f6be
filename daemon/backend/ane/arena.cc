#include "daemon/backend/ane/arena.h"

#include <algorithm>

namespace anelmd::ane {

Arena::Seating Arena::Seat(std::span<const Need> needs) {
  ++clock_;
  Seating seating;
  if (!TrySeat(needs, seating.slots)) {
    // The only room is below a sequence's end. Starting over leaves all of it at the top.
    EvictThrough(clock_);
    ANELM_CHECK(TrySeat(needs, seating.slots));
  }
  for (int need = 0; need < std::ssize(needs); ++need) {
    for (int position = 0; position < std::ssize(needs[need].ids) - needs[need].rows; ++position) {
      const int32_t index = seating.slots[need][position];
      Slot& slot = slots_[index];
      if (slot.content == slot.owner) continue;
      slot.content = slot.owner;
      seating.refills.push_back({index, need, position});
    }
  }
  std::ranges::sort(seating.refills, {}, &Refill::slot);
  seating.zeros = TakeStale();
  return seating;
}

bool Arena::TrySeat(std::span<const Need> needs, std::vector<std::vector<int32_t>>& seats) {
  seats.assign(needs.size(), {});
  const auto take_resident = [&](size_t need) {
    for (const PositionId id : needs[need].ids.subspan(seats[need].size())) {
      const auto found = slot_of_.find(id);
      if (found == slot_of_.end()) break;
      slots_[found->second].last_use = clock_;
      seats[need].push_back(found->second);
    }
  };
  for (size_t need = 0; need < needs.size(); ++need) take_resident(need);

  for (size_t need = 0; need < needs.size(); ++need) {
    take_resident(need);  // what it shares with those just seated
    for (const PositionId id : needs[need].ids.subspan(seats[need].size())) {
      const int slot = FreeSlotAbove(seats[need].empty() ? -1 : seats[need].back());
      if (slot < 0) return false;
      slots_[slot].owner = id;
      slots_[slot].last_use = clock_;
      slot_of_[id] = slot;
      seats[need].push_back(slot);
    }
  }
  return true;
}

int Arena::FreeSlotAbove(int floor) {
  int oldest = -1;
  for (int i = floor + 1; i < std::ssize(slots_); ++i) {
    if (slots_[i].owner == kNone) return i;
    if (slots_[i].last_use < (oldest < 0 ? clock_ : slots_[oldest].last_use)) oldest = i;
  }
  // No position was used more lately than those before it, so this leaves no gap in a sequence.
  if (oldest >= 0) EvictThrough(slots_[oldest].last_use);
  return oldest;
}

void Arena::EvictThrough(uint64_t last_use) {
  for (Slot& slot : slots_) {
    if (slot.owner == kNone || slot.last_use > last_use) continue;
    slot_of_.erase(slot.owner);
    slot.owner = kNone;
  }
}

void Arena::Written(std::span<const PositionId> ids) {
  for (const PositionId id : ids) slots_[slot_of_.at(id)].content = id;
}

void Arena::Forget(std::span<const PositionId> ids) {
  for (const PositionId id : ids) {
    const auto found = slot_of_.find(id);
    if (found == slot_of_.end()) break;
    slots_[found->second].owner = kNone;
    slot_of_.erase(found);
  }
}

void Arena::Distrust() {
  slot_of_.clear();
  std::ranges::fill(slots_, Slot{.content = kUnknown});
}

std::vector<int32_t> Arena::TakeStale() {
  std::vector<int32_t> stale;
  for (int32_t i = 0; i < std::ssize(slots_); ++i) {
    Slot& slot = slots_[i];
    if (slot.content == kNone || slot.content == slot.owner) continue;
    slot.content = kNone;
    stale.push_back(i);
  }
  return stale;
}

}  // namespace anelmd::ane
