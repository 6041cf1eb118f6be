#include <random>

#include "tests/engine/scheduler_fixture.h"

namespace anelmd::test {
namespace {

using enum Priority;

const CacheScope kMine{501};

class CachesTest : public SchedulerTest {
 protected:
  std::shared_ptr<Recorder> Run(const Tokens& prompt, const std::shared_ptr<Context>& context,
                                const Sponsor& sponsor = {}) {
    auto reply = Start(prompt, 1, context, sponsor);
    RunUntilIdle();
    return reply;
  }

  // As the engine does with the cache of a one-shot call.
  void LeaveOver(const Tokens& prompt, const CacheScope& scope) {
    auto context = std::make_unique<Context>(backend_, scope);
    Run(prompt, {context.get(), [](Context*) {}});
    caches_.KeepLeftover(std::move(context), now_);
  }
};

TEST_F(CachesTest, APrefixIsSharedWithinAUsersScopeAndModelAndNowhereElse) {
  Run(Prompt(40), NewContext(kMine));
  EXPECT_EQ(Run(Prompt(45), NewContext(kMine))->cached, 40);
  EXPECT_EQ(ledger_.used(), 45);
  EXPECT_EQ(Run(Prompt(45), NewContext(CacheScope{502}))->cached, 0);
  EXPECT_EQ(Run(Prompt(45), NewContext(CacheScope{501, "private"}))->cached, 0);
  const auto first = std::exchange(backend_, std::make_shared<ScriptedBackend>(ledger_, Hash));
  EXPECT_EQ(Run(Prompt(45), NewContext(kMine))->cached, 0);
}

TEST_F(CachesTest, TheLongestPrefixIsFoundAmongMany) {
  std::mt19937 random(2);
  for (int round = 0; round < 300; ++round) {
    Tokens prompt(1 + random() % 9);
    for (TokenId& token : prompt) token = static_cast<TokenId>(random() % 2);
    int longest = 0;
    for (const auto& other : contexts_) {
      longest = std::max(longest, other->CommonPrefix(std::span(prompt).first(prompt.size() - 1)));
    }
    const auto reply = Run(prompt, round < 20 ? NewContext(kMine) : contexts_[random() % 20]);
    ASSERT_TRUE(Finished(*reply));
    ASSERT_EQ(reply->cached, longest) << round;
  }
}

TEST_F(CachesTest, RequestsThatComeTogetherComputeWhatTheyShareOnce) {
  std::vector<std::shared_ptr<Recorder>> replies;
  for (TokenId own = 0; own < 6; ++own) {
    Tokens prompt = Prompt(150);
    prompt.insert(prompt.end(), {own, own});
    replies.push_back(Start(prompt, 1, NewContext(kMine)));
  }
  RunUntilIdle();
  int computed = 0;
  for (const auto& reply : replies) {
    EXPECT_TRUE(Finished(*reply));
    computed += 152 - reply->cached;
  }
  EXPECT_EQ(backend_->rows_computed, computed);
  EXPECT_LE(computed, 150 + 6 * 2 + 8);
}

TEST_F(CachesTest, ALeftoverServesForTenMinutesAndEachUserHasOnlySoMany) {
  LeaveOver(Prompt(30), kMine);
  for (int i = 0; i < 70; ++i) LeaveOver({i}, {502});
  EXPECT_EQ(ledger_.used(), 30 + 64);
  caches_.DropOldLeftovers(now_ + std::chrono::minutes(9));
  EXPECT_EQ(Run(Prompt(31), NewContext(kMine))->cached, 30);
  caches_.DropOldLeftovers(now_ + std::chrono::minutes(10));
  EXPECT_EQ(ledger_.used(), 31);
  EXPECT_FALSE(caches_.NextExpiry());
}

TEST_F(CachesTest, ACacheKeepsNoModelInMemory) {
  const auto context = NewContext(kMine);
  Run(Prompt(40), context);
  backend_ = std::make_shared<ScriptedBackend>(ledger_, Hash);
  EXPECT_EQ(ledger_.used(), 0);
  EXPECT_EQ(context->length(), 0);
  EXPECT_EQ(Run(Prompt(45), NewContext(kMine))->cached, 0);
}

TEST_F(CachesTest, AnAppAtItsQuotaEvictsOnlyItsOwnAndFailsOnlyItself) {
  limits_.apps["small"].kv_bytes = 50;
  Run(Prompt(60), NewContext(), For("other"));
  Run(Prompt(30), NewContext(), For("small"));
  EXPECT_TRUE(Finished(*Run(Prompt(30), NewContext(), For("small", kNormal, "a label"))));
  EXPECT_EQ(contexts_[1]->length(), 0);

  const auto bystander = Start(For("other"), Prompt(2), 40);
  const auto too_long = Start(For("small"), Prompt(40), 40);
  RunUntilIdle();
  EXPECT_TRUE(
      FailsWith(*too_long->end, Reason::kOutOfMemory, "the app 'small'", "apps.\"small\".kv"));
  EXPECT_TRUE(Finished(*bystander));
  EXPECT_EQ(contexts_[0]->length(), 60);
}

TEST_F(CachesTest, MemoryThatAnotherAppHasTakenOverDoesNotLockItsPayerOut) {
  limits_.kv_bytes_per_app = 50;
  Run(Prompt(45), NewContext(kMine), For("a"));
  Run(Prompt(46), NewContext(kMine), For("b"));
  EXPECT_TRUE(Finished(*Run(Prompt(45, 1), NewContext(kMine), For("a"))));
}

TEST_F(CachesTest, TheLowestPriorityIsSetAsideAndThenTheAppThatHoldsMost) {
  const auto lowly = Start(For("a", kBackground), Prompt(60), 30);
  Step(9);
  const auto first = Start(For("a"), Prompt(60), 30);
  const auto second = Start(For("a"), Prompt(60), 30);
  while (first->tokens.empty() || second->tokens.empty()) Step(1);
  const auto newcomer = Start(For("b"), Prompt(85), 1);
  while (!newcomer->end) Step(1);
  EXPECT_EQ(contexts_[0]->length(), 0);
  EXPECT_GT(contexts_[1]->length(), 60);
  EXPECT_EQ(contexts_[2]->length(), 0);
  RunUntilIdle();
  for (const auto& reply : {lowly, first, second, newcomer}) EXPECT_TRUE(Finished(*reply));
}

TEST_F(CachesTest, AJobThatWasSetAsideDoesNotWaitForAPausedOneWhileAnotherAppRuns) {
  limits_.apps["small"].kv_bytes = 50;
  const auto bystander = Start(For("other"), Prompt(2), 140);
  const auto paused = Start(For("small"), Prompt(20), 20);
  const auto set_aside = Start(For("small"), Prompt(20), 20);
  while (contexts_[2]->length() == 0) Step(1);
  while (contexts_[2]->length() > 0) Step(1);
  ASSERT_FALSE(paused->end.has_value());
  paused->ready = false;
  while (!set_aside->end) Step(1);
  EXPECT_FALSE(bystander->end.has_value());
  paused->ready = true;
  RunUntilIdle();
  for (const auto& reply : {bystander, paused, set_aside}) EXPECT_TRUE(Finished(*reply));
}

TEST_F(CachesTest, AnotherDeviceMayHaveTheRoomOfAPausedJobButNotOfARunningOne) {
  const auto reply = Start(Prompt(20), 20);
  Step(5);
  EXPECT_FALSE(scheduler_.GiveRoom(""));
  reply->ready = false;
  EXPECT_TRUE(scheduler_.GiveRoom(""));
  EXPECT_EQ(ledger_.used(), 0);
  reply->ready = true;
  RunUntilIdle();
  EXPECT_TRUE(Finished(*reply));
}

}  // namespace
}  // namespace anelmd::test
