#include "daemon/engine/step_plan.h"

#include <gtest/gtest.h>

namespace anelmd {
namespace {

using Grants = std::vector<Grant>;
using enum Priority;

const BackendInfo kLimits{.rows_per_step = 32,
                          .logit_rows_per_step = 4,
                          .sequences_per_step = 4,
                          .shared_prefill_rows = 8};

Claim Wants(int rows, int logit_rows, uint64_t ticket = 0, Priority priority = kNormal,
            const BackendInfo& backend = kLimits) {
  return {&backend, Pace().Allow(backend), rows, logit_rows, 0, ticket, priority};
}

TEST(PlanStepTest, APromptAloneGetsAWholeStep) {
  EXPECT_EQ(PlanStep(std::vector{Wants(100, 1)}, kNormal), (Grants{{0, 32, 0}}));
}

TEST(PlanStepTest, APromptGetsASmallChunkBesideReplies) {
  EXPECT_EQ(PlanStep(std::vector{Wants(1, 1), Wants(100, 1), Wants(1, 1)}, kNormal),
            (Grants{{0, 1, 1}, {2, 1, 1}, {1, 8, 0}}));
}

TEST(PlanStepTest, ScoringIsBoundByLogitRows) {
  EXPECT_EQ(PlanStep(std::vector{Wants(20, 17)}, kNormal), (Grants{{0, 7, 4}}));
}

TEST(PlanStepTest, TheLongestWaiterPicksTheModelAndALowerPrioritysPromptWaits) {
  const BackendInfo other = kLimits;
  EXPECT_EQ(PlanStep(std::vector{Wants(1, 1, 9), Wants(1, 1, 8, kNormal, other),
                                 Wants(5, 0, 0, kBackground, other)},
                     kNormal),
            (Grants{{1, 1, 1}}));
}

TEST(PlanStepTest, AFullBatchOfHigherRepliesLeavesRoomForTheOneWhoseTurnItIs) {
  std::vector<Claim> claims(6, Wants(1, 1, 0, kInteractive));
  claims.push_back(Wants(3, 1, 0, kBackground));
  EXPECT_EQ(PlanStep(claims, kBackground), (Grants{{0, 1, 1}, {1, 1, 1}, {2, 1, 1}, {6, 3, 1}}));
}

}  // namespace
}  // namespace anelmd
