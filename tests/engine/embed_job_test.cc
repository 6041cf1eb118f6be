#include "daemon/engine/embed_job.h"

#include "tests/engine/scheduler_fixture.h"

namespace anelmd::test {
namespace {

class EmbedJobTest : public SchedulerTest {
 protected:
  using Result = std::optional<absl::StatusOr<PooledText>>;

  EmbedJobTest() { backend_->mutable_info().hidden_size = 1; }

  std::shared_ptr<Result> Embed(const Tokens& tokens, Pooling pooling, int skipped = 0,
                                const std::optional<CacheScope>& scope = {}) {
    auto result = std::make_shared<Result>();
    const Pooler pooler({.poolings = {pooling}}, static_cast<int>(tokens.size()), skipped);
    scheduler_.Add(MakeEmbedJob(NewContext(scope), {}, tokens, pooler, 1,
                                [result](auto pooled) { *result = std::move(pooled); }));
    return result;
  }

  static float MeanOf(const Tokens& tokens, size_t skipped = 0) {
    double sum = 0;
    for (size_t end = skipped + 1; end <= tokens.size(); ++end) {
      sum += Hash(std::span(tokens).first(end));
    }
    return static_cast<float>(sum / static_cast<double>(tokens.size() - skipped));
  }

  static float ValueOf(const Result& result) { return Must(result.value()).values.at(0); }
};

TEST_F(EmbedJobTest, ShortInputsFillAStepWithMoreStatesThanItCouldHaveLogits) {
  backend_->mutable_info().doubling_depth = 1 << 20;
  // From this it learns that whole steps are quick.
  Embed(Prompt(150), Pooling::kLastToken);
  RunUntilIdle();
  const int steps = backend_->steps;
  std::vector<std::shared_ptr<Result>> results(8);
  for (int i = 0; i < 8; ++i) results[i] = Embed(Prompt(4, i), Pooling::kMean);
  RunUntilIdle();
  EXPECT_EQ(backend_->steps, steps + 1);
  for (int i = 0; i < 8; ++i) EXPECT_EQ(ValueOf(*results[i]), MeanOf(Prompt(4, i)));
}

TEST_F(EmbedJobTest, AnInputThatIsSetAsideCountsEachPositionOnce) {
  const auto first = Embed(Prompt(150), Pooling::kMean);
  const auto second = Embed(Prompt(150, 1), Pooling::kMean, /*skipped=*/7);
  const auto reply = Start(Prompt(3), 20);
  RunUntilIdle();
  EXPECT_GT(backend_->rows_computed, 150 + 150 + 22);
  EXPECT_EQ(ValueOf(*first), MeanOf(Prompt(150)));
  EXPECT_EQ(ValueOf(*second), MeanOf(Prompt(150, 1), 7));
  EXPECT_TRUE(Finished(*reply));
}

TEST_F(EmbedJobTest, InputsShareOnlyThePositionsThatTheyDoNotPool) {
  Embed(Prompt(40), Pooling::kLastToken, 0, CacheScope{});
  RunUntilIdle();
  const auto last = Embed(Prompt(40), Pooling::kLastToken, 0, CacheScope{});
  const auto mean = Embed(Prompt(40), Pooling::kMean, /*skipped=*/10, CacheScope{});
  RunUntilIdle();
  EXPECT_EQ(backend_->rows_computed, 40 + 1 + 30);
  EXPECT_EQ(ValueOf(*last), Hash(Prompt(40)));
  EXPECT_EQ(ValueOf(*mean), MeanOf(Prompt(40), 10));
}

TEST_F(EmbedJobTest, AStateThatOverflowedGivesNoVector) {
  backend_ = std::make_shared<ScriptedBackend>(ledger_, [](auto /*history*/) { return -1; });
  backend_->mutable_info().hidden_size = 1;
  const auto result = Embed(Prompt(5), Pooling::kMean);
  RunUntilIdle();
  EXPECT_TRUE(FailsWith(result->value(), Reason::kBackendFailed, "overflowed"));
}

}  // namespace
}  // namespace anelmd::test
