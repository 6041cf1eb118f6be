#include "daemon/rpc/idle_timer.h"

#include <gtest/gtest.h>

namespace anelmd {
namespace {

using enum IdleTimer::Step;

IdleTimer::Clock::time_point At(int second) {
  return IdleTimer::Clock::time_point(std::chrono::seconds(second));
}

class IdleTimerTest : public testing::Test {
 protected:
  IdleTimer timer_{/*period=*/std::chrono::seconds(60), /*linger=*/std::chrono::seconds(100),
                   At(0)};
};

TEST_F(IdleTimerTest, SleepsUntilAWholePeriodAfterTheLastUse) {
  EXPECT_FALSE(timer_.IsDue(At(59), /*connected=*/false));
  EXPECT_EQ(timer_.Next(At(60), At(60), false), kWait);
  EXPECT_EQ(timer_.due(), At(120));
  EXPECT_EQ(timer_.Next(At(120), At(70), false), kWait);
  EXPECT_EQ(timer_.due(), At(130));
  EXPECT_EQ(timer_.Next(At(130), At(70), false), kExit);
}

TEST_F(IdleTimerTest, ExitsAsSoonAsTheDismissedClientsHaveLeft) {
  EXPECT_EQ(timer_.Next(At(60), At(0), true), kDismissClients);
  EXPECT_FALSE(timer_.IsDue(At(61), true));
  EXPECT_TRUE(timer_.IsDue(At(61), false));
  EXPECT_EQ(timer_.Next(At(61), At(0), false), kExit);
}

TEST_F(IdleTimerTest, AClientThatStaysOnlyDelaysTheExit) {
  EXPECT_EQ(timer_.Next(At(60), At(0), true), kDismissClients);
  EXPECT_EQ(timer_.due(), At(160));
  EXPECT_EQ(timer_.Next(At(160), At(0), true), kExit);
}

TEST_F(IdleTimerTest, AClientThatCameAfterTheDismissalIsDismissedInItsTurn) {
  EXPECT_EQ(timer_.Next(At(60), At(0), true), kDismissClients);
  EXPECT_EQ(timer_.Next(At(160), At(61), true), kDismissClients);
}

}  // namespace
}  // namespace anelmd
