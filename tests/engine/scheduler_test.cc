#include <future>
#include <random>

#include "daemon/engine/engine.h"
#include "tests/engine/scheduler_fixture.h"

namespace anelmd::test {
namespace {

TEST_F(SchedulerTest, ConcurrentRepliesShareSteps) {
  const auto replies = {Start(Prompt(3), 20), Start(Prompt(4), 20), Start(Prompt(5), 20)};
  RunUntilIdle();
  for (const auto& reply : replies) EXPECT_TRUE(Finished(*reply));
  EXPECT_EQ(backend_->steps, 20);
}

TEST_F(SchedulerTest, AReplyGetsATokenInEveryStepOfAnotherPrompt) {
  const auto stream = Start(Prompt(2), 30);
  Step(1);
  const auto reader = Start(Prompt(120), 1);
  Step(10);
  EXPECT_EQ(stream->tokens.size(), 11);
  EXPECT_EQ(reader->progress.back(), 80);
}

TEST_F(SchedulerTest, OnlyWhatFollowsTheCommonPrefixIsComputed) {
  const auto context = NewContext();
  Start(Prompt(50), 5, context);
  RunUntilIdle();
  Tokens edited = Prompt(60);
  edited[40] = 99;
  backend_->rows_computed = 0;
  const auto reply = Start(edited, 1, context);
  RunUntilIdle();
  EXPECT_TRUE(Finished(*reply));
  EXPECT_EQ(reply->cached, 40);
  EXPECT_EQ(backend_->rows_computed, 20);
}

TEST_F(SchedulerTest, ABackendMayKeepLessThanItWasAsked) {
  backend_->checkpoint_interval = 16;
  const auto context = NewContext();
  Start(Prompt(50), 5, context);
  RunUntilIdle();
  const auto again = Start(Prompt(45), 5, context);
  RunUntilIdle();
  EXPECT_TRUE(Finished(*again));
  EXPECT_EQ(again->cached, 32);
}

TEST_F(SchedulerTest, ACancelledJobTakesNoFurtherStep) {
  const auto reply = Start(Prompt(150), 5);
  Step(1);
  reply->job.lock()->Cancel();
  EXPECT_FALSE(scheduler_.Step());
  EXPECT_TRUE(FailsWith(*reply->end, Reason::kCancelled));
  EXPECT_EQ(backend_->steps, 1);
}

using Wait = absl::StatusOr<std::optional<Progress>>;

Wait Compiling(int done) { return std::optional(Progress{Progress::Stage::kCompiling, done, 2}); }
Wait GoAhead() { return std::optional<Progress>(); }

TEST_F(SchedulerTest, AReplyThatItsBackendKeepsWaitingSitsOutAndHearsEachChange) {
  Wait long_ones = Compiling(0);
  backend_->prepare = [&](int length, const Waker&) { return length > 20 ? long_ones : GoAhead(); };
  const auto grows = Start(Prompt(18), 10);
  const auto brief = Start(Prompt(3), 10);
  const auto cancelled = Start(Prompt(30), 10);
  RunUntilIdle();
  EXPECT_TRUE(Finished(*brief));
  EXPECT_EQ(grows->tokens.size(), 3);

  cancelled->job.lock()->Cancel();
  long_ones = Compiling(1);
  EXPECT_FALSE(scheduler_.Step());
  EXPECT_TRUE(FailsWith(*cancelled->end, Reason::kCancelled));
  long_ones = GoAhead();
  RunUntilIdle();
  EXPECT_TRUE(Finished(*grows));
  EXPECT_EQ(grows->waits, (std::vector<int64_t>{0, 1}));
}

TEST_F(SchedulerTest, AFailedWaitEndsOnlyTheJobThatWaited) {
  backend_->prepare = [](int length, const Waker&) {
    return length > 20 ? Wait(MakeError(Reason::kContextOverflow, "no shape")) : GoAhead();
  };
  const auto lengthy = Start(Prompt(30), 5);
  const auto brief = Start(Prompt(3), 5);
  RunUntilIdle();
  EXPECT_TRUE(FailsWith(*lengthy->end, Reason::kContextOverflow));
  EXPECT_TRUE(Finished(*brief));
}

TEST_F(SchedulerTest, AStepThatMustBeRetriedLosesNothing) {
  int calls = 0;
  backend_->before_step = [&] {
    return ++calls % 2 == 0 ? RetryLater(MakeError(Reason::kBackendFailed, "lost"))
                            : absl::OkStatus();
  };
  const auto reply = Start(Prompt(70), 10);
  RunUntilIdle();
  EXPECT_TRUE(Finished(*reply));
}

TEST_F(SchedulerTest, TheEngineSleepsUntilTheBackendWakesItAndMayBeWokenWhenGone) {
  std::promise<Waker> asked;
  std::atomic<int> questions = 0;
  backend_->prepare = [&](int /*length*/, const Waker& waker) {
    if (++questions > 1) return GoAhead();
    asked.set_value(waker);
    return Compiling(0);
  };
  auto engine = test::Must(Engine::Start("test"));
  std::promise<absl::Status> ended;
  engine->Submit(MakeScoreJob(engine->NewContext(backend_), {}, Prompt(3), 1,
                              [&](const auto& scores) { ended.set_value(scores.status()); }));
  const Waker waker = asked.get_future().get();
  std::future<absl::Status> end = ended.get_future();
  EXPECT_EQ(end.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  (*waker)();
  EXPECT_TRUE(test::IsOk(end.get()));
  engine.reset();
  (*waker)();
}

TEST_F(SchedulerTest, APausedReplyDelaysNobodyAndLendsItsMemory) {
  const auto paused = Start(Prompt(120), 10);
  Step(6);
  paused->ready = false;
  const auto other = Start(Prompt(120, 1), 10);
  RunUntilIdle();
  EXPECT_TRUE(Finished(*other));
  EXPECT_FALSE(paused->end);
  paused->ready = true;
  RunUntilIdle();
  EXPECT_TRUE(Finished(*paused));
}

TEST_F(SchedulerTest, TheLeastRecentlyUsedIdleCacheGoesFirst) {
  for (int i = 0; i < 3; ++i) {
    Start(Prompt(80, i), 1);
    RunUntilIdle();
  }
  EXPECT_EQ(contexts_[0]->length(), 0);
  EXPECT_EQ(contexts_[1]->length(), 80);
}

TEST_F(SchedulerTest, BackgroundWorkWaitsGivesWayAndEvictsNothing) {
  const auto context = NewContext();
  const auto reply = Start(Prompt(100), 3);
  Prefill(context, Prompt(150));
  Step(6);
  EXPECT_TRUE(Finished(*reply));
  EXPECT_EQ(context->length(), 0);
  RunUntilIdle();
  EXPECT_EQ(context->length(), 96);
  EXPECT_EQ(contexts_[1]->length(), 102);

  const auto turn = Start(Prompt(98), 2, context);
  Prefill(context, Prompt(5, 1));
  RunUntilIdle();
  EXPECT_TRUE(Finished(*turn));
  EXPECT_EQ(turn->cached, 96);
}

TEST_F(SchedulerTest, AJobThatCanNeverFitFails) {
  const auto reply = Start(Prompt(kBudget + 1), 1);
  RunUntilIdle();
  EXPECT_TRUE(FailsWith(*reply->end, Reason::kOutOfMemory));
}

TEST_F(SchedulerTest, NonFiniteLogitsFailOnlyTheirOwnReply) {
  backend_ = std::make_shared<test::ScriptedBackend>(
      ledger_, [](auto history) { return history[0] == 50 ? -1 : Hash(history); });
  const auto bad = Start(Prompt(3, 50), 5);
  const auto good = Start(Prompt(3), 5);
  RunUntilIdle();
  EXPECT_TRUE(FailsWith(*bad->end, Reason::kBackendFailed));
  EXPECT_TRUE(bad->tokens.empty());
  EXPECT_EQ(contexts_[0]->length(), 0);
  EXPECT_TRUE(Finished(*good));
}

TEST_F(SchedulerTest, AfterAFaultAtAnyStepTheContextStillServes) {
  const auto context = NewContext();
  for (int fail_at = 0; fail_at < 6; ++fail_at) {
    backend_->before_step = [left = fail_at]() mutable {
      return left-- == 0 ? Error(Reason::kBackendFailed, "injected") : absl::OkStatus();
    };
    const auto failed = Start(Prompt(40, fail_at), 5, context);
    RunUntilIdle();
    EXPECT_TRUE(FailsWith(*failed->end, Reason::kBackendFailed, "injected"));
    const auto retried = Start(Prompt(40, fail_at), 5, context);
    RunUntilIdle();
    EXPECT_TRUE(Finished(*retried));
    EXPECT_EQ(ledger_.used(), context->length());
  }
}

TEST_F(SchedulerTest, ScoresEachTokenFromTheFirstAsked) {
  Tokens tokens = Prompt(10);
  for (const TokenId token : Continuation(tokens, 30)) tokens.push_back(token);
  tokens.push_back((Hash(tokens) + 1) % 97);
  std::vector<TokenScore> scores;
  scheduler_.Add(MakeScoreJob(NewContext(), {}, tokens, 10,
                              [&](auto all) { scores = Must(std::move(all)).scores; }));
  RunUntilIdle();
  ASSERT_EQ(scores.size(), 31);
  for (int i = 0; i < 31; ++i) {
    EXPECT_EQ(scores[i].token, tokens[10 + i]);
    EXPECT_NEAR(scores[i].logprob, i < 30 ? 0 : -50, 1e-5);
  }
}

TEST_F(SchedulerTest, RandomTrafficOverATightBudgetGivesEveryoneTheirOwnTokens) {
  std::mt19937 random(1);
  std::vector<std::shared_ptr<Recorder>> replies;
  for (int i = 0; i < 12; ++i) NewContext();
  for (int round = 0; round < 600; ++round) {
    const auto& context = contexts_[random() % contexts_.size()];
    const Tokens prompt = Prompt(1 + random() % 130, random() % 2);
    if (random() % 5 == 0) {
      Prefill(context, prompt);
    } else {
      replies.push_back(Start(prompt, 1 + random() % 60, context));
    }
    if (replies.size() > 8) {
      Recorder& some = *replies[replies.size() - 1 - random() % 8];
      some.ready = random() % 3 != 0;
      if (const auto job = some.job.lock(); job && random() % 9 == 0) job->Cancel();
    }
    Step(random() % 50);
  }
  for (const auto& reply : replies) reply->ready = true;
  RunUntilIdle();

  int finished = 0;
  for (const auto& reply : replies) {
    ASSERT_TRUE(reply->end);
    if (!reply->end->ok()) {
      ASSERT_TRUE(FailsWith(*reply->end, Reason::kCancelled));
      reply->expected.resize(reply->tokens.size());
    }
    ASSERT_EQ(reply->tokens, reply->expected);
    finished += static_cast<int>(reply->end->ok());
  }
  EXPECT_GT(finished, 200);
  int held = 0;
  for (const auto& context : contexts_) held += context->length();
  EXPECT_EQ(ledger_.used(), held);
}

}  // namespace
}  // namespace anelmd::test
