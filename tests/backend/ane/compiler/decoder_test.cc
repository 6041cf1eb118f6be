#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "daemon/base/half.h"
#include "tests/backend/ane/compiler/simulated_model.h"
#include "tests/backend/ane/compiler/variants.h"
#include "tests/support/status_matchers.h"

namespace anelmd::test {
namespace {

using ane::Chip;
using ane::Form;
using ane::Shape;
using ane::StepRow;
using ane::WeightFormat;
using ::testing::IsEmpty;

// Some 70 roundings of 2^-12 lie between a tiny model's embedding and its logits, which makes
// 0.2%. The activation tables are off by up to 0.0017 on values near 0.5, which adds 0.3%, and
// these models' peaked attention can double the sum.
constexpr double kTolerance = 1e-2;

constexpr Shape kShape{8, 64};

class DecoderTest : public ::testing::TestWithParam<Form> {
 protected:
  [[nodiscard]] static SimulatedModel Load(const TinyModel& model, Shape shape = kShape) {
    return {Compile(model), GetParam(), shape, RulesOf(Chip::kM1)};
  }

  // For a model that transformers has not run.
  static void ExpectMatchesCpu(const TinyModel& model, WeightFormat format = WeightFormat::kFp16,
                               const sim::Options& rules = RulesOf(Chip::kM1)) {
    const ane::Compiler compiler = Compile(model, format);
    SimulatedModel device(compiler, GetParam(), kShape, rules);
    EXPECT_LT(
        RelativeError(device.Feed(model.tokens, 8), CpuLogits(model, compiler.EffectiveWeights())),
        kTolerance)
        << FormatName(format);
    EXPECT_THAT(device.non_finite(), IsEmpty()) << FormatName(format);
  }
};

INSTANTIATE_TEST_SUITE_P(Forms, DecoderTest, ::testing::Values(Form::kConservative, Form::kLean),
                         [](const auto& info) { return std::string(FormName(info.param)); });

TEST_P(DecoderTest, EveryFamilyMatchesTransformers) {
  for (const std::string& name : TinyModelNames()) {
    const TinyModel model(name);
    for (const Chip chip : {Chip::kM1, Chip::kM4}) {
      SCOPED_TRACE(name + " on " + std::string(ChipName(chip)));
      sim::Options rules = RulesOf(chip);
      rules.four_lane_rounding = true;
      SimulatedModel device(Compile(model, WeightFormat::kFp16, chip), GetParam(), {7, 50}, rules);
      EXPECT_LT(RelativeError(device.Feed(model.tokens, 5), model.expected_logits), kTolerance);
      EXPECT_THAT(device.non_finite(), IsEmpty());
      if (GetParam() == Form::kConservative) {
        EXPECT_THAT(device.warnings(), IsEmpty());
      }
    }
  }
}

TEST_P(DecoderTest, CompressedProgramsMatchTheCpuOnTheEffectiveWeights) {
  for (const std::string& name : TinyModelNames()) {
    SCOPED_TRACE(name);
    for (const WeightFormat format : {WeightFormat::kInt8, WeightFormat::kInt4}) {
      ExpectMatchesCpu(TinyModel(name), format);
    }
  }
}

TEST_P(DecoderTest, ChunkingAndShapeChangeNoBit) {
  for (const std::string name : {"qwen2", "qwen3", "llama2"}) {
    const TinyModel model(name);
    const std::vector<float> expected = Load(model).Feed(model.tokens, 8);
    EXPECT_TRUE(Load(model).Feed(model.tokens, 1) == expected) << name;
    EXPECT_TRUE(Load(model, {48, 96}).Feed(model.tokens, 37) == expected) << name;
  }
}

// Runs the model's tokens in scattered slots, three to a step, among rows of another session.
// `overflow` ruins one of those at every step.
std::vector<float> FeedAmongOthers(SimulatedModel& device, const TinyModel& model, bool overflow) {
  std::mt19937 random(7);
  std::vector<int32_t> ours;
  std::vector<int32_t> theirs;
  for (int i = 0; i < std::ssize(model.tokens); ++i) {
    const int first = static_cast<int>(random() % 2);
    ours.push_back(3 * i + first);
    theirs.push_back(3 * i + 1 - first);
  }
  const std::vector<TokenId> other = model.RandomTokens(static_cast<int>(theirs.size()), 3);
  std::vector<float> logits;
  for (int step = 0; 3 * step < std::ssize(model.tokens); ++step) {
    const auto our_row = [&](int i) {
      return StepRow{model.tokens[3 * step + i], 3 * step + i, ours};
    };
    const auto their_row = [&](int i) {
      return StepRow{other[2 * step + i], 2 * step + i, theirs};
    };
    const std::vector<StepRow> rows = {our_row(0), their_row(0), our_row(1), their_row(1),
                                       our_row(2)};
    const auto results = device.Step(rows, overflow ? std::optional<int64_t>(1) : std::nullopt);
    EXPECT_EQ(results[1].kv_is_sound, !overflow);
    for (const int row : {0, 2, 4}) {
      EXPECT_TRUE(results[row].kv_is_sound && results[row].state_is_sound);
      logits.insert(logits.end(), results[row].logits.begin(), results[row].logits.end());
    }
  }
  return logits;
}

TEST_P(DecoderTest, OtherSessionsChangeNoBitEvenIfTheyOverflow) {
  for (const std::string& name : TinyModelNames()) {
    SCOPED_TRACE(name);
    const TinyModel model(name);
    const std::vector<float> alone = Load(model).Feed(model.tokens, 8);
    for (const bool overflow : {false, true}) {
      SimulatedModel device = Load(model, {8, 160});
      EXPECT_TRUE(FeedAmongOthers(device, model, overflow) == alone);
      EXPECT_EQ(device.non_finite().empty(), !overflow);
    }
  }
}

TEST_P(DecoderTest, MaskedSlotsChangeNoBitHoweverLargeTheirScores) {
  const TinyModel model("qwen3");
  const std::vector<float> clean = Load(model).Feed(model.tokens, 8);
  // Scores of these keys pass 10,000, and at the limit some overflow.
  for (const float magnitude : {4000.0F, ane::kKvLimit}) {
    SimulatedModel device = Load(model, {8, 160});
    std::mt19937 random(1);
    for (auto& [name, values] : device.arena()) {
      for (uint16_t& value : values) value = FloatToHalf(random() % 2 ? magnitude : -magnitude);
    }
    EXPECT_TRUE(FeedAmongOthers(device, model, false) == clean) << magnitude;
  }
}

TEST_P(DecoderTest, IdleRowsLeaveTheArenaAlone) {
  const TinyModel model("llama-bias");
  SimulatedModel device = Load(model);
  device.Feed(model.tokens, 8);
  const sim::Tensors before = device.arena();
  device.Step({});
  EXPECT_TRUE(device.arena() == before);
}

TEST_P(DecoderTest, PositionsBeyondEveryWindowNeedNoSlot) {
  const TinyModel model("mistral");
  SimulatedModel device = Load(model);
  const std::vector<float> all = device.Feed(model.tokens, 8);
  const int last = static_cast<int>(model.tokens.size()) - 1;
  std::vector<int32_t> slots(last + 1);
  std::iota(slots.begin(), slots.end(), 0);
  std::fill(slots.begin(), slots.end() - model.spec.sliding_windows[0], -1);
  const StepRow row{model.tokens[last], last, slots};
  EXPECT_TRUE(std::ranges::equal(device.Step({&row, 1})[0].logits,
                                 std::span(all).last(model.spec.vocab_size)));
}

// One unit of the first feed-forward yields about 10,000 for every token, and writes ten times
// that to a channel of the residual which the norms then ignore, as in SmolLM2 and Qwen3.
TinyModel WithMassiveActivation() {
  TinyModel model("llama-bias");
  // The other channels are in the tens there.
  const auto grow = [](int, int, float value) { return value * 32; };
  Edit(model.weights.embedding, grow);
  for (LayerWeights& layer : model.weights.layers) {
    Edit(layer.attention_output.weight, grow);
    Edit(layer.down.weight, grow);
  }
  LayerWeights& first = model.weights.layers[0];
  for (Linear* linear : {&first.gate, &first.up}) {
    Edit(*linear->bias, [](int, int unit, float value) { return unit == 0 ? 100 : value; });
  }
  Edit(first.down.weight, [](int channel, int unit, float value) {
    return unit != 0 ? value : channel == 0 ? 10 : 0;
  });
  LayerWeights& second = model.weights.layers[1];
  for (Tensor* gain : {&second.attention_norm, &second.ffn_norm, &model.weights.final_norm}) {
    Edit(*gain, [](int, int channel, float value) { return channel == 0 ? 0 : value * 400; });
  }
  return model;
}

TEST_P(DecoderTest, AResidualBeyondFp16DoesNotOverflow) {
  for (const auto format : {WeightFormat::kFp16, WeightFormat::kInt8, WeightFormat::kInt4}) {
    ExpectMatchesCpu(WithMassiveActivation(), format);
  }
}

TEST(LeanDecoderTest, DoesNotRelyOnTheRangeInsideL2Norm) {
  const TinyModel model = WithMassiveActivation();
  sim::Options rules = RulesOf(Chip::kM1);
  rules.pessimistic_l2_norm = true;
  const std::vector<float> expected = CpuLogits(model, model.weights);
  const auto error = [&](Form form) {
    return RelativeError(SimulatedModel(Compile(model), form, kShape, rules).Feed(model.tokens, 8),
                         expected);
  };
  EXPECT_LT(error(Form::kLean), kTolerance);
  EXPECT_GT(error(Form::kConservative), kTolerance);
}

TEST_P(DecoderTest, SmallWeightsAreNotScaledIntoSubnormals) {
  // As small as Mistral's. The norms cancel the factor, so transformers' logits still apply.
  constexpr float kFactor = 1.0F / 64;
  TinyModel model("mistral");
  const auto shrink = [](int, int, float value) { return value * kFactor; };
  Edit(model.weights.embedding, shrink);
  for (LayerWeights& layer : model.weights.layers) {
    Edit(layer.attention_output.weight, shrink);
    Edit(layer.down.weight, shrink);
  }
  model.spec.norm_epsilon *= kFactor * kFactor;
  EXPECT_LT(RelativeError(Load(model).Feed(model.tokens, 8), model.expected_logits), kTolerance);
}

TEST_P(DecoderTest, LargeKeyBiasesKeepTheScoresPrecise) {
  // Qwen2 has them on pairs that hardly turn. The CPU backend's fp16 keys would lose the same
  // digits, so the judge is the model itself: on a pair that stands still, they change nothing.
  TinyModel model("qwen2");
  model.spec.rope.inverse_frequencies.back() = 0;
  const std::vector<float> expected = CpuLogits(model, model.weights);
  const int pairs = model.spec.head_dim / 2;
  for (LayerWeights& layer : model.weights.layers) {
    Edit(*layer.key.bias,
         [&](int, int i, float value) { return i % pairs == pairs - 1 ? 5000 : value; });
  }
  SimulatedModel device = Load(model);
  EXPECT_LT(RelativeError(device.Feed(model.tokens, 8), expected), kTolerance);
  EXPECT_THAT(device.non_finite(), IsEmpty());
}

TEST_P(DecoderTest, LargeNormGainsStayWithinTheCeilingOfInt8) {
  TinyModel model("llama2");
  LayerWeights& layer = model.weights.layers[0];
  Edit(layer.ffn_norm, [](int, int, float value) { return value * 2048; });
  for (Linear* linear : {&layer.gate, &layer.up}) {
    Edit(linear->weight, [](int, int, float value) { return value / 32; });
  }
  ExpectMatchesCpu(model, WeightFormat::kInt8);
}

TEST_P(DecoderTest, ADeepModelRunsAcrossPrograms) {
  TinyModel model("qwen2");
  // The added layers do little, so that rounding errors stay within the two-layer tolerance.
  for (int i = 2; i < 30; ++i) {
    LayerWeights layer = model.weights.layers[i % 2];
    for (Linear* linear : {&layer.attention_output, &layer.down}) {
      Edit(linear->weight, [&](int, int, float value) { return value / (i % 4 < 2 ? 8 : -8); });
    }
    model.weights.layers.push_back(layer);
    model.spec.sliding_windows.push_back(i < 28 ? 0 : 9);
  }
  model.spec.layers = 30;
  EXPECT_EQ(Compile(model).DecoderFootprint(kShape).programs, 2);
  ExpectMatchesCpu(model);
}

TEST_P(DecoderTest, AFeedForwardAndAVocabularyWiderThanTheChipAreCut) {
  TinyModel model("llama-bias");
  model.tokens.resize(8);
  ModelSpec& spec = model.spec;
  spec.layers = 1;
  spec.sliding_windows.resize(1);
  spec.ffn_size = 16500;
  spec.vocab_size = 16401;
  model.weights.layers.resize(1);
  LayerWeights& layer = model.weights.layers[0];
  for (Linear* linear : {&layer.gate, &layer.up}) {
    Randomize(linear->weight, spec.ffn_size, spec.hidden_size, 0.15F);
    Randomize(*linear->bias, 1, spec.ffn_size, 0.2F);
  }
  Randomize(layer.down.weight, spec.hidden_size, spec.ffn_size, 0.008F);
  Randomize(model.weights.embedding, spec.vocab_size, spec.hidden_size, 0.15F);
  model.weights.head.reset();
  for (const auto format : {WeightFormat::kFp16, WeightFormat::kInt8, WeightFormat::kInt4}) {
    ExpectMatchesCpu(model, format);
  }
}

TEST(HostTest, AnOverflowedStateIsReportedAndZeroed) {
  const TinyModel model("llama2");
  const ane::Compiler compiler = Compile(model);
  std::vector<uint16_t> hidden(model.spec.hidden_size, FloatToHalf(3));
  std::vector<float> state(hidden.size());
  std::vector<uint16_t> head_row(hidden.size());
  EXPECT_TRUE(compiler.host().FinalState(hidden, state, head_row));
  EXPECT_LT(RelativeError(state, ValuesOf(model.weights.final_norm)), 1e-5);

  hidden[5] = FloatToHalf(INFINITY);
  EXPECT_FALSE(compiler.host().FinalState(hidden, state, head_row));
  EXPECT_THAT(head_row, ::testing::Each(0));
}

TEST(HostTest, LogitsThatTieInFp16AreToldApart) {
  TinyModel model("llama2");
  Edit(*model.weights.head, [](int token, int column, float) {
    return token > 1 ? 0 : column == 0 ? 20 : static_cast<float>(token) / 1024;
  });
  std::vector<float> state(model.spec.hidden_size);
  state[0] = state[1] = 1;
  std::vector<float> logits(model.spec.vocab_size, 1);
  logits[0] = logits[1] = 20;
  ASSERT_TRUE(IsOk(Compile(model).host().RefineLogits(state, logits)));
  EXPECT_EQ(logits[0], 20);
  EXPECT_EQ(logits[1], 20 + 1.0F / 1024);
  EXPECT_EQ(logits[2], 1);
}

}  // namespace
}  // namespace anelmd::test
