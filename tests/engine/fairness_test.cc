#include "tests/engine/scheduler_fixture.h"

namespace anelmd::test {
namespace {

using enum Priority;
using Milliseconds = std::chrono::duration<double, std::milli>;

// On the test's clock a step takes 8 ms to read the weights, and 1.5 ms for each row, which grows
// by as much again for every 1,500 positions before it. The backend's own guess at that is wrong.
class FairnessTest : public SchedulerTest {
 protected:
  static constexpr double kOneRow = 9.5;

  FairnessTest() : SchedulerTest(1'000'000) { backend_ = NewBackend(); }

  std::shared_ptr<ScriptedBackend> NewBackend() {
    auto backend = std::make_shared<ScriptedBackend>(ledger_, Hash);
    BackendInfo& info = backend->mutable_info();
    info.rows_per_step = 128;
    info.logit_rows_per_step = info.sequences_per_step = 32;
    info.doubling_depth = 2500;
    backend->on_step = [this](auto entries) {
      double time = 8;
      for (const auto& [first, rows] : entries) time += 1.5 * rows * (1 + first / 1500.0);
      steps_.push_back(slowness_ * time);
      now_ += std::chrono::duration_cast<std::chrono::nanoseconds>(Milliseconds(steps_.back()));
    };
    return backend;
  }

  // Gives the time that it took.
  template <typename Condition>
  double RunUntil(const Condition& condition) {
    const auto start = now_;
    steps_.clear();
    while (!condition()) {
      if (!scheduler_.Step()) throw std::runtime_error("it went idle first");
    }
    return Milliseconds(now_ - start).count();
  }

  void RunFor(double milliseconds) {
    RunUntil(
        [this, start = now_, milliseconds] { return now_ - start >= Milliseconds(milliseconds); });
  }

  // The tokens that a reply has read or written.
  static double Done(const std::shared_ptr<Recorder>& reply) {
    return reply->progress.empty() ? static_cast<double>(reply->tokens.size())
                                   : reply->progress.back();
  }

  std::vector<std::shared_ptr<Recorder>> StartMany(const Sponsor& sponsor, int count, int prompt,
                                                   int reply) {
    std::vector<std::shared_ptr<Recorder>> replies(count);
    for (auto& one : replies) one = Start(sponsor, Prompt(prompt), reply);
    return replies;
  }

  static double Done(const std::vector<std::shared_ptr<Recorder>>& replies) {
    double total = 0;
    for (const auto& reply : replies) total += Done(reply);
    return total;
  }

  double slowness_ = 1;
  std::vector<double> steps_;
};

TEST_F(FairnessTest, ALongPromptNeitherFreezesAStreamNorCrawlsOnAnyMachine) {
  for (const double slowness : {1.0, 0.2, 3.0}) {
    slowness_ = slowness;
    backend_ = NewBackend();
    auto prompt = Start(For("reader"), Prompt(4000), 1);
    const double alone = RunUntil([&] { return prompt->end.has_value(); });
    EXPECT_LT(std::ranges::max(steps_), 300);

    const auto stream = Start(For("writer"), Prompt(1), 2500);
    Step(5);
    prompt = Start(For("reader"), Prompt(4000), 1);
    const double shared = RunUntil([&] { return prompt->end.has_value(); });
    EXPECT_EQ(stream->tokens.size(), 5 + steps_.size());
    EXPECT_LT(std::ranges::max(steps_), 6 * kOneRow * slowness);
    EXPECT_LT(shared, 1.6 * alone);
    stream->job.lock()->Cancel();
  }
}

TEST_F(FairnessTest, AnAppGetsNoMoreTimeBySendingMoreRequestsOrDeclaringLabels) {
  auto crowd = StartMany(For("greedy"), 5, 4000, 1);
  for (int i = 0; i < 5; ++i)
    crowd.push_back(Start(For("greedy", kNormal, std::to_string(i)), Prompt(4000), 1));
  std::vector<std::shared_ptr<Recorder>> modest;
  for (int i = 0; i < 10; ++i) {
    modest.push_back(Start(For("modest"), Prompt(400), 1));
    RunUntil([&] { return modest.back()->end.has_value(); });
  }
  EXPECT_NEAR(Done(crowd), 4000, 800);
  // Its five labels, and its calls without one, divide its share in six.
  EXPECT_NEAR(Done(crowd.back()), Done(crowd) / 6, 250);
}

TEST_F(FairnessTest, AUserGetsNoMoreTimeByRunningMorePrograms) {
  std::vector<std::shared_ptr<Recorder>> crowd(8);
  for (size_t i = 0; i < crowd.size(); ++i)
    crowd[i] = Start(For(std::to_string(i)), Prompt(4000), 1);
  const auto other = Start(For("0", kNormal, "", /*uid=*/2), Prompt(1000), 1);
  RunUntil([&] { return other->end.has_value(); });
  EXPECT_NEAR(Done(crowd), 1200, 300);
}

TEST_F(FairnessTest, AStreamKeepsItsPaceBesideAnAppWithAHundred) {
  const auto stream = Start(For("modest"), Prompt(1), 400);
  Step(5);
  const auto crowd = StartMany(For("greedy"), 100, 1, 400);
  RunFor(1000);
  const double before = Done(stream);
  RunFor(5000);
  EXPECT_EQ(Done(stream) - before, steps_.size());
  EXPECT_LT(std::ranges::max(steps_), 6 * kOneRow);
  EXPECT_NEAR(Done(crowd.front()), Done(crowd.back()), 1);
  EXPECT_GT(Done(crowd.back()), 20);
}

TEST_F(FairnessTest, AnAppAloneGetsTheLargestBatch) {
  const auto crowd = StartMany(For("only"), 32, 1, 50);
  RunUntilIdle();
  EXPECT_EQ(backend_->steps, 50);
}

TEST_F(FairnessTest, AHigherPriorityGoesFirstAtTheNextStep) {
  const auto lower = StartMany(For("a", kNormal), 30, 4000, 1);
  const auto lowest = StartMany(For("a", kBackground), 3, 4000, 1);
  // At some point each of the lower two is overdue.
  for (int round = 0; round < 40; ++round) {
    const auto urgent = Start(For("b", kInteractive), Prompt(5), 1);
    Step(1);
    ASSERT_TRUE(Finished(*urgent)) << round;
    Step(round);
  }
}

TEST_F(FairnessTest, NoPriorityStarvesAndEachGetsLessThanTheOneAbove) {
  const auto high = StartMany(For("a", kInteractive), 20, 4000, 1);
  const auto middle = StartMany(For("a", kNormal), 20, 4000, 1);
  const auto low = StartMany(For("a", kBackground), 20, 4000, 1);
  RunFor(40'000);
  EXPECT_GT(Done(low), 50);
  EXPECT_GT(Done(middle), 2 * Done(low));
  EXPECT_GT(Done(high), 5 * Done(middle));
}

TEST_F(FairnessTest, AStreamOfNewcomersStarvesNobody) {
  const auto old = Start(For("a"), Prompt(300), 1);
  const auto lowly = Start(For("a", kBackground), Prompt(30), 1);
  Step(1);
  for (int i = 0; i < 400; ++i) {
    Start(For(std::to_string(i)), Prompt(128), 1);
    Step(1);
  }
  EXPECT_TRUE(Finished(*old));
  EXPECT_TRUE(Finished(*lowly));
}

TEST_F(FairnessTest, AnotherModelsPromptLeavesAStreamHalfOfTheTime) {
  const auto stream = Start(For("writer"), Prompt(1), 2000);
  Step(5);
  const auto first = std::exchange(backend_, NewBackend());
  const auto prompt = Start(For("reader"), Prompt(2000), 1);
  const double time = RunUntil([&] { return prompt->end.has_value(); });
  EXPECT_NEAR(Done(stream) * kOneRow / time, 0.5, 0.1);
}

}  // namespace
}  // namespace anelmd::test
