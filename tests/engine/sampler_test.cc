#include "daemon/engine/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "daemon/engine/logits.h"
#include "tests/support/status_matchers.h"

namespace anelmd {
namespace {

using test::FailsWith;
using test::Must;

// The textbook way: sort, cut, and normalise.
std::vector<double> Probabilities(const std::vector<float>& logits, const SamplingSettings& s) {
  std::vector<int> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int i) { return std::pair(-logits[i], i); });
  if (s.top_k > 0) order.resize(std::min<size_t>(s.top_k, order.size()));
  const auto weight = [&](int i) { return std::exp(double{logits[i]} / s.temperature); };
  double total = 0;
  for (const int i : order) total += weight(i);
  std::vector<double> kept(logits.size());
  double mass = 0;
  for (const int i : order) {
    if (mass > 0 && (mass >= s.top_p * total || weight(i) < s.min_p * weight(order[0]))) break;
    mass += kept[i] = weight(i);
  }
  for (double& p : kept) p /= mass;
  return kept;
}

std::vector<TokenId> Choices(const SamplingSettings& settings, const std::vector<float>& logits,
                             int count, const std::vector<TokenId>& prompt = {}) {
  Sampler sampler(settings, prompt);
  std::vector<TokenId> tokens(count);
  for (int i = 0; i < count; ++i) tokens[i] = Must(sampler.Choose(logits, i));
  return tokens;
}

TEST(SamplerTest, DrawsFromTheFilteredDistribution) {
  constexpr int kDraws = 4000;
  std::mt19937 random(1);
  for (int round = 0; round < 48; ++round) {
    std::vector<float> logits(60);
    // Quarters, so that there are ties.
    for (float& logit : logits) logit = static_cast<float>(random() % 25) / 4 - 3;
    const SamplingSettings settings{.temperature = std::array{0.5F, 1.7F}[round % 2],
                                    .top_k = std::array{0, 3, 11}[round / 2 % 3],
                                    .top_p = std::array{1.0F, 0.83F, 0.31F, 0.0F}[round / 6 % 4],
                                    .min_p = std::array{0.0F, 0.3F}[round / 24],
                                    .seed = random()};
    const std::vector<TokenId> drawn = Choices(settings, logits, kDraws);
    const std::vector<double> expected = Probabilities(logits, settings);
    for (TokenId token = 0; token < 60; ++token) {
      const double mean = expected[token] * kDraws;
      // Five standard deviations, and a little for rare tokens; nothing for a filtered one.
      ASSERT_NEAR(std::ranges::count(drawn, token), mean, mean == 0 ? 0 : 5 * std::sqrt(mean) + 2)
          << "round " << round << ", token " << token;
    }
  }
}

TEST(SamplerTest, TheDrawDependsOnlyOnSeedAndPosition) {
  const std::vector<float> flat(1000, 0.0F);
  const std::vector<TokenId> run = Choices({.seed = 5}, flat, 20);
  EXPECT_EQ(Must(Sampler({.seed = 5}, {}).Choose(flat, 13)), run[13]);
  EXPECT_NE(Choices({.seed = 6}, flat, 20), run);
}

TEST(SamplerTest, ZeroOrTinyTemperatureTakesTheLikeliest) {
  std::vector<float> logits(700, -5.0F);
  logits[300] = -1.0F;
  for (const float temperature : {0.0F, 1e-30F, 1e-45F}) {
    EXPECT_EQ(Choices({.temperature = temperature, .top_p = 0.9F}, logits, 2),
              (std::vector<TokenId>{300, 300}));
  }
  logits[650] = -1.0F;
  EXPECT_EQ(Likeliest(logits), 300);
}

TEST(SamplerTest, TheRepetitionPenaltyCoversThePromptAndBothSigns) {
  const SamplingSettings settings{.temperature = 0, .repetition_penalty = 2};
  EXPECT_EQ(Choices(settings, {4, 3, 2.5F}, 3, {0}), (std::vector<TokenId>{1, 2, 0}));
  EXPECT_EQ(Choices(settings, {-1, -1.5F}, 2, {0}), (std::vector<TokenId>{1, 0}));
}

TEST(SamplerTest, PresenceCountsOnceAndFrequencyEachTimeInTheReplyAlone) {
  EXPECT_EQ(Choices({.temperature = 0, .presence_penalty = 1.5F}, {3, 2}, 4, {0}),
            (std::vector<TokenId>{0, 1, 0, 0}));
  EXPECT_EQ(Choices({.temperature = 0, .frequency_penalty = 0.6F}, {3, 2}, 5, {0}),
            (std::vector<TokenId>{0, 0, 1, 0, 1}));
}

TEST(SamplerTest, BiasCanFavourOrForbid) {
  EXPECT_EQ(Choices({.temperature = 0, .logit_bias = {{1, 2}}}, {3, 2}, 1)[0], 1);
  EXPECT_EQ(Choices({.temperature = 100, .logit_bias = {{0, -INFINITY}}}, {3, 2}, 9),
            std::vector<TokenId>(9, 1));
  Sampler none({.logit_bias = {{0, -INFINITY}}}, {});
  EXPECT_TRUE(FailsWith(none.Choose(std::vector{1.0F}, 0), Reason::kInvalidRequest, "every token"));
}

TEST(LogitsTest, ScoresAreLogSoftmax) {
  const TokenScore score = ScoreToken(std::vector{1000 + std::log(2.0F), 1000 + std::log(6.0F)}, 0);
  EXPECT_NEAR(score.logprob, std::log(0.25), 1e-4);
  EXPECT_EQ(score.top_token, 1);
  EXPECT_NEAR(score.top_logprob, std::log(0.75), 1e-4);
}

TEST(LogitsTest, OnlyFiniteValuesPass) {
  EXPECT_TRUE(CheckFinite(std::vector{3.4e38F, -3.4e38F, 0.0F}).ok());
  for (const float bad : {NAN, INFINITY, -INFINITY}) {
    EXPECT_TRUE(FailsWith(CheckFinite(std::vector{1.0F, bad}), Reason::kBackendFailed));
  }
}

}  // namespace
}  // namespace anelmd
