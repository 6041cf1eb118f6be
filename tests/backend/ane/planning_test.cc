#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <map>
#include <random>
#include <set>

#include "daemon/backend/ane/arena.h"
#include "daemon/backend/ane/ladder.h"

namespace anelmd::ane {
namespace {

using Ids = std::vector<PositionId>;
using Passes = std::vector<Pass>;

void Extend(Ids& ids, int count) {
  static uint64_t last = 0;
  for (int i = 0; i < count; ++i) ids.push_back(PositionId{++last});
}

constexpr Shape kDecode{8, 1024};
constexpr Shape kPrefill{128, 1024};
constexpr Shape kLong{16, 8192};

class LadderTest : public ::testing::Test {
 protected:
  // Sequences that are `length` long after the step, and start with `shared`.
  void Add(int length, int rows, int count = 1, const Ids& shared = {}) {
    for (int i = 0; i < count; ++i) {
      Extend(ids_.emplace_back(shared), length - static_cast<int>(shared.size()));
      needs_.push_back({ids_.back(), rows});
    }
  }

  [[nodiscard]] Passes Plan(double refill_seconds = 0) const {
    return PlanPasses(rungs_, needs_, refill_seconds).value().passes;
  }

  [[nodiscard]] std::vector<Shape> Shapes(double refill_seconds = 0) const {
    std::vector<Shape> shapes;
    for (const Pass& pass : Plan(refill_seconds)) shapes.push_back(pass.shape);
    return shapes;
  }

  std::vector<Rung> rungs_ = {{kDecode, 10}, {kPrefill, 25}, {kLong, 35}};
  std::deque<Ids> ids_;
  std::vector<Need> needs_;
};

TEST_F(LadderTest, EightChatsOf128TokensTakeOneDecodeDispatch) {
  Add(128, 1, 8);
  EXPECT_EQ(Shapes(), std::vector{kDecode});
}

TEST_F(LadderTest, TwoSmallDispatchesBeatOneLargeButThreeDoNot) {
  Add(16, 16);
  EXPECT_EQ(Plan(), (Passes{{kDecode, {{0, 8}}}, {kDecode, {{0, 8}}}}));
  Add(50, 1);
  EXPECT_EQ(Plan(), (Passes{{kPrefill, {{0, 16}, {1, 1}}}}));
}

TEST_F(LadderTest, WhatIsLeftOverTakesASmallerShapeOfTheSameArena) {
  Add(130, 130);
  EXPECT_EQ(Plan(), (Passes{{kPrefill, {{0, 128}}}, {kDecode, {{0, 2}}}}));
}

TEST_F(LadderTest, ShortChatsRideAlongWithALongOne) {
  Add(20, 1);
  Add(1025, 1);
  EXPECT_EQ(Plan(), (Passes{{kLong, {{0, 1}, {1, 1}}}}));
}

TEST_F(LadderTest, APromptBesideALongChatKeepsItsOwnShape) {
  Add(100, 100);
  Add(2000, 1);
  EXPECT_EQ(Plan(), (Passes{{kLong, {{1, 1}}}, {kPrefill, {{0, 100}}}}));
}

TEST_F(LadderTest, ChatsThatExceedAnArenaAreSplitUnlessRefillsCostMore) {
  Add(600, 1, 2);
  Add(400, 1);
  EXPECT_EQ(Plan(), (Passes{{kDecode, {{0, 1}, {2, 1}}}, {kDecode, {{1, 1}}}}));
  EXPECT_EQ(Shapes(/*refill_seconds=*/0.01), std::vector{kLong});
}

TEST_F(LadderTest, ForksPayOnceForWhatTheyShare) {
  Ids shared;
  Extend(shared, 1000);
  Add(1003, 1, 8, shared);
  EXPECT_EQ(Shapes(), std::vector{kDecode});
  needs_.pop_back();
  Add(1004, 1, 1, shared);
  EXPECT_EQ(Shapes(), (std::vector{kDecode, kDecode}));
}

TEST_F(LadderTest, ThereIsNoPlanForASequenceThatNoShapeHolds) {
  Add(5, 1);
  Add(8193, 1);
  EXPECT_FALSE(PlanPasses(rungs_, needs_, 0).has_value());
}

TEST(ArenaTest, ChatsFillEverySlotWithoutARefill) {
  Arena arena(1024);
  std::vector<Ids> chats(8);
  for (int step = 0; step < 128; ++step) {
    std::vector<Need> needs;
    for (Ids& chat : chats) {
      Extend(chat, 1);
      needs.push_back({chat, 1});
    }
    ASSERT_TRUE(arena.Seat(needs).refills.empty()) << step;
    for (const Need& need : needs) arena.Written(need.ids.last(1));
  }
}

TEST(ArenaTest, TheLeastRecentlyUsedSequenceMakesRoom) {
  Arena arena(30);
  std::vector<Ids> chats(4);
  for (Ids& chat : chats) Extend(chat, 10);
  const auto refills = [&](int chat) {
    return arena.Seat(std::vector<Need>{{chats[chat], 0}}).refills.size();
  };
  for (const int chat : {0, 1, 2}) EXPECT_EQ(refills(chat), 10);
  EXPECT_EQ(refills(0), 0);
  EXPECT_EQ(refills(3), 10);
  EXPECT_EQ(refills(0), 0);
  EXPECT_EQ(refills(2), 0);
  EXPECT_EQ(refills(1), 10);
}

// The naive model is the device's memory: which position each slot holds, if any.
TEST(ArenaTest, RandomTrafficLeavesEachSlotItsOwnPositionOrZeros) {
  constexpr int kSlots = 48;
  constexpr PositionId kZeros{0};
  constexpr PositionId kGarbage{~uint64_t{0} - 1};
  std::mt19937 random(1);
  Arena arena(kSlots);
  Ids memory(kSlots, kZeros);
  std::vector<Ids> sequences(6);
  const auto live = [&] {
    std::set<PositionId> ids = {kZeros};
    for (const Ids& sequence : sequences) ids.insert(sequence.begin(), sequence.end());
    return ids;
  };
  const auto replace = [&](Ids& sequence, Ids next) {
    Ids dropped = std::exchange(sequence, std::move(next));
    std::erase_if(dropped, [held = live()](PositionId id) { return held.contains(id); });
    arena.Forget(dropped);
  };

  int full_dispatches = 0;
  for (int round = 0; round < 4000; ++round) {
    std::shuffle(sequences.begin(), sequences.end(), random);
    if (const unsigned action = random() % 8; action < 2) {
      const Ids& source = sequences[action];  // a truncation, or a fork
      replace(sequences[0], {source.begin(), source.begin() + random() % (source.size() + 1)});
      if (random() % 2 == 0) continue;
      for (const int slot : arena.TakeStale()) memory[slot] = kZeros;
    } else {
      std::vector<Need> needs;
      std::set<PositionId> wanted;
      for (Ids& sequence : std::span(sequences).first(1 + random() % 4)) {
        std::set<PositionId> more = wanted;
        more.insert(sequence.begin(), sequence.end());
        const int rows = std::min<int>(1 + random() % 4, kSlots - static_cast<int>(more.size()));
        if (rows <= 0) continue;
        Extend(sequence, rows);
        wanted.insert(sequence.begin(), sequence.end());
        needs.push_back({sequence, rows});
      }
      full_dispatches += wanted.size() == kSlots ? 1 : 0;
      const Arena::Seating seating = arena.Seat(needs);
      for (const int slot : seating.zeros) memory[slot] = kZeros;
      for (const auto [slot, need, position] : seating.refills) {
        ASSERT_NE(memory[slot], needs[need].ids[position]) << "a needless refill";
        memory[slot] = needs[need].ids[position];
      }

      const bool graph_writes = random() % 2 == 0;
      std::map<int, PositionId> owners;
      for (size_t i = 0; i < needs.size(); ++i) {
        const auto& [ids, rows] = needs[i];
        const std::vector<int32_t>& slots = seating.slots[i];
        ASSERT_EQ(slots.size(), ids.size());
        ASSERT_TRUE(std::ranges::is_sorted(slots));
        for (size_t p = 0; p < ids.size(); ++p) {
          ASSERT_EQ(owners.emplace(slots[p], ids[p]).first->second, ids[p]);
          ASSERT_EQ(memory[slots[p]], p + rows < ids.size() ? ids[p] : kZeros);
          if (graph_writes) memory[slots[p]] = ids[p];
        }
        if (graph_writes) arena.Written(ids.last(rows));
      }
      ASSERT_EQ(owners.size(), wanted.size()) << "forks share their slots";
    }
    const std::set<PositionId> allowed = live();
    for (const PositionId held : memory) ASSERT_TRUE(allowed.contains(held)) << round;
    if (random() % 50 == 0) {
      std::ranges::fill(memory, kGarbage);
      arena.Distrust();
    }
  }
  EXPECT_GT(full_dispatches, 50);
}

}  // namespace
}  // namespace anelmd::ane
