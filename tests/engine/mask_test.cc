#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "tests/engine/scheduler_fixture.h"

namespace anelmd::test {
namespace {

using ::testing::ElementsAre;

// Allows one token at each place, and knows only the first `known` of them.
struct Dictation final : ReplyListener {
  void OnCached(int /*tokens*/) override {}
  void OnPromptProgress(int /*computed_tokens*/) override {}
  [[nodiscard]] bool Ready() const override { return true; }
  bool HasMask() override {
    if (tokens.size() >= known) return false;
    const TokenId next = wanted[tokens.size()];
    mask.assign(4, 0);
    mask[next / 32] = 1U << (next % 32);
    return true;
  }
  [[nodiscard]] TokenMask Mask() const override { return mask; }
  bool Accept(TokenId token) override {
    tokens.push_back(token);
    return true;
  }
  void OnEnd(absl::Status status) override { end = status; }

  Tokens wanted = {5, 64, 33, 99, 0}, tokens;
  size_t known = 0;
  std::vector<uint32_t> mask;
  std::optional<absl::Status> end;
};

class MaskTest : public SchedulerTest {
 protected:
  std::shared_ptr<Job> Dictate(float temperature = 0) {
    auto job = MakeReplyJob(NewContext(), {}, {Prompt(10), 5, 100, {.temperature = temperature}},
                            dictation_);
    scheduler_.Add(job);
    return job;
  }

  const std::shared_ptr<Dictation> dictation_ = std::make_shared<Dictation>();
};

TEST_F(MaskTest, OnlyWhatTheMaskAllowsIsChosen) {
  dictation_->known = 5;
  Dictate(/*temperature=*/50);
  RunUntilIdle();
  EXPECT_EQ(dictation_->tokens, dictation_->wanted);
}

TEST_F(MaskTest, AReplyThatWaitsForAMaskDelaysNoOther) {
  dictation_->known = 2;
  Dictate();
  const auto other = Start(Prompt(10, 20), 50);
  RunUntilIdle();
  EXPECT_TRUE(Finished(*other));
  EXPECT_THAT(dictation_->tokens, ElementsAre(5, 64));
  EXPECT_FALSE(dictation_->end.has_value());

  dictation_->known = 5;
  RunUntilIdle();
  EXPECT_EQ(dictation_->tokens, dictation_->wanted);
  EXPECT_TRUE(dictation_->end.has_value());
}

TEST_F(MaskTest, TheModelStepsBeforeTheMaskIsKnownAndNotAgainAfter) {
  int rows = 0;
  backend_->on_step = [&](auto entries) {
    for (const auto& entry : entries) rows += entry.second;
  };
  Dictate();
  for (int place = 0; place < 5; ++place) {
    RunUntilIdle();
    EXPECT_EQ(rows, 10 + place);
    ++dictation_->known;
  }
}

TEST(ApplyMaskTest, ItForbidsWhatItLeavesOutAndWhatIsPastItsEnd) {
  constexpr float kNever = -std::numeric_limits<float>::infinity();
  std::vector<float> logits(70, 1), expected(70, kNever);
  expected[0] = expected[2] = 1;
  std::fill_n(expected.begin() + 32, 32, 1);
  ApplyMask(std::vector<uint32_t>{0b101, ~0U}, logits);
  EXPECT_EQ(logits, expected);
}

}  // namespace
}  // namespace anelmd::test
