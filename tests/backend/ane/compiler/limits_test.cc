#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "daemon/base/units.h"
#include "tests/backend/ane/compiler/simulated_model.h"
#include "tests/support/status_matchers.h"

namespace anelmd::test {
namespace {

using ane::Chip;
using ane::Compiler;
using ane::Form;
using ane::Program;
using ane::Shape;
using ane::WeightFormat;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr int64_t kAnyBytes = std::numeric_limits<int64_t>::max();

struct Published {
  const char* name;
  int vocab, hidden, ffn, layers, heads, kv_heads, head_dim, context;
  bool qk_norm = false;
  bool qkv_bias = false;

  [[nodiscard]] ModelSpec Spec() const {
    return {.vocab_size = vocab,
            .hidden_size = hidden,
            .ffn_size = ffn,
            .layers = layers,
            .heads = heads,
            .kv_heads = kv_heads,
            .head_dim = head_dim,
            .context_length = context,
            .norm_epsilon = 1e-6F,
            .qkv_bias = qkv_bias,
            .qk_norm = qk_norm,
            .sliding_windows = std::vector<int>(layers)};
  }

  [[nodiscard]] Compiler On(Chip chip, WeightFormat format = WeightFormat::kFp16) const {
    return Must(Compiler::WithoutWeights(Spec(), chip, format));
  }
};

constexpr Published kQwen3Small{"Qwen3_0_6B", 151936, 1024, 3072, 28, 16, 8, 128, 40960, true};
constexpr Published kTinyLlama{"TinyLlama_1_1B", 32000, 2048, 5632, 22, 32, 4, 64, 2048};
constexpr Published kLlama3{"Llama_3_2_3B", 128256, 3072, 8192, 28, 24, 8, 128, 131072};
constexpr Published kQwen3Large{"Qwen3_8B", 151936, 4096, 12288, 36, 32, 8, 128, 40960, true};
constexpr Published kQwen2{"Qwen2_5_7B", 152064, 3584, 18944, 28, 28, 4, 128, 32768, false, true};

// Returns the weight bytes that the simulator counts.
int64_t ExpectAccepted(const std::vector<Program>& programs, Chip chip, bool without_warnings) {
  const TempDir folder;
  sim::Options rules = RulesOf(chip);
  rules.structure_only = true;
  int64_t bytes = 0;
  for (const Program& program : programs) {
    const sim::Report report = sim::Check(folder.Write("model.mil", program.mil), rules);
    EXPECT_EQ(report.ErrorText(), "") << program.name << " on " << ChipName(chip);
    EXPECT_TRUE(!without_warnings || report.warnings.empty()) << report.warnings[0].message;
    bytes += report.weight_bytes;
  }
  return bytes;
}

class PublishedShapeTest : public ::testing::TestWithParam<Published> {};

INSTANTIATE_TEST_SUITE_P(Models, PublishedShapeTest,
                         ::testing::Values(kQwen3Small, kTinyLlama, kLlama3, kQwen3Large, kQwen2),
                         [](const auto& info) { return info.param.name; });

TEST_P(PublishedShapeTest, PassesEveryStaticLimit) {
  for (const Chip chip : {Chip::kM1, Chip::kM4}) {
    const Compiler compiler = GetParam().On(chip);
    for (const Shape shape : {Shape{8, 1024}, Shape{128, 1024}, Shape{16, 8192}}) {
      ExpectAccepted(Must(compiler.Decoder(Form::kLean, shape)), chip, false);
      const Shape conservative{shape.rows, std::min(shape.slots, ane::kMaxConservativeSlots)};
      ExpectAccepted(Must(compiler.Decoder(Form::kConservative, conservative)), chip, true);
    }
    ExpectAccepted(compiler.Head(), chip, true);
  }
}

TEST_P(PublishedShapeTest, OneShapeAndTheHeadFitTheDeviceInEveryFormat) {
  for (const Chip chip : {Chip::kM1, Chip::kM4}) {
    for (const auto format : {WeightFormat::kFp16, WeightFormat::kInt8, WeightFormat::kInt4}) {
      const Compiler compiler = GetParam().On(chip, format);
      const std::vector<Program> decoder = Must(compiler.Decoder(Form::kConservative, {8, 1024}));
      const ane::Footprint footprint = compiler.DecoderFootprint({8, 1024});
      EXPECT_EQ(footprint.programs, decoder.size());
      EXPECT_LE(decoder.size() + compiler.Head().size(), 15);
      const auto stored = static_cast<double>(ExpectAccepted(decoder, chip, true));
      if (chip == Chip::kM4) {
        EXPECT_NEAR(footprint.weight_bytes, stored, stored / 1000);
      }
    }
  }
}

TEST(LimitsTest, AnM1HoldsInt8WeightsExpanded) {
  const auto bytes = [](Chip chip) {
    return static_cast<double>(kLlama3.On(chip, WeightFormat::kInt8).HeadFootprint().weight_bytes);
  };
  EXPECT_NEAR(bytes(Chip::kM1), 2.0 * 128256 * 3072, kMiB);
  EXPECT_NEAR(bytes(Chip::kM2), 1.0 * 128256 * 3072, kMiB);
}

TEST(LimitsTest, AHeadTooLargeForOneProgramCoversTheVocabularyInSeveral) {
  Published wide = kQwen3Large;
  wide.hidden = 6144;
  const std::vector<Program> head = wide.On(Chip::kM1).Head();
  EXPECT_EQ(head.size(), 2);
  ExpectAccepted(head, Chip::kM1, true);
  int next = 0;
  for (const Program& program : head) {
    for (const ane::Port& port : program.outputs) {
      EXPECT_EQ(port.first_token, next);
      next += port.dims[1];
    }
  }
  EXPECT_EQ(next, wide.vocab);
}

TEST(LimitsTest, ShapesBeyondTheChipOrTheFormAreRefused) {
  const Compiler m1 = kQwen3Small.On(Chip::kM1);
  EXPECT_TRUE(
      FailsWith(m1.Decoder(Form::kConservative, {8, 2049}), Reason::kLimitExceeded, "2048"));
  EXPECT_TRUE(FailsWith(m1.Decoder(Form::kLean, {8, 16384}), Reason::kLimitExceeded, "16392"));
  EXPECT_TRUE(FailsWith(m1.Decoder(Form::kLean, {1 << 30, 1 << 30}), Reason::kLimitExceeded));
  EXPECT_TRUE(std::isinf(m1.EstimateStepSeconds(Form::kLean, {8, 16384})));
  EXPECT_TRUE(IsOk(kQwen3Small.On(Chip::kM4).Decoder(Form::kLean, {8, 16384})));
}

TEST(LimitsTest, ModelsThatNoCutCanFitAreRefused) {
  ModelSpec spec = kQwen3Large.Spec();
  spec.hidden_size = 16400;
  const auto on = [&](Chip chip) {
    return Compiler::WithoutWeights(spec, chip, WeightFormat::kFp16);
  };
  EXPECT_TRUE(FailsWith(on(Chip::kM1), Reason::kModelUnsupported, "16400 wide"));
  spec.ffn_size = 20000;
  EXPECT_TRUE(FailsWith(on(Chip::kM4), Reason::kModelUnsupported, "one layer takes"));
}

TEST(LadderTest, ALargerModelOrASmallerBudgetGetsFewerShapes) {
  const Compiler small = kQwen3Small.On(Chip::kM4);
  EXPECT_THAT(small.Ladder(Form::kLean, 15, kAnyBytes),
              ElementsAre(Shape{8, 1024}, Shape{128, 1024}, Shape{16, 8192}));
  // The head is 0.31 GB, a shape 0.88 GB, and an arena of 1,024 slots 0.12 GB.
  EXPECT_THAT(small.Ladder(Form::kLean, 15, 2'200'000'000),
              ElementsAre(Shape{8, 1024}, Shape{128, 1024}));
  EXPECT_THAT(small.Ladder(Form::kLean, 2, kAnyBytes), IsEmpty());
  EXPECT_THAT(kQwen3Large.On(Chip::kM4).Ladder(Form::kLean, 15, kAnyBytes),
              ElementsAre(Shape{8, 1024}));
}

TEST(LadderTest, NoShapeOutgrowsTheContext) {
  Published model = kTinyLlama;
  EXPECT_EQ(model.On(Chip::kM1).Ladder(Form::kLean, 15, kAnyBytes).back(), (Shape{16, 2048}));
  model.context = 500;
  EXPECT_THAT(model.On(Chip::kM1).Ladder(Form::kLean, 15, kAnyBytes),
              ElementsAre(Shape{8, 512}, Shape{128, 512}));
}

TEST(LadderTest, EachShapeIsEstimatedCheapestAtItsOwnJob) {
  const Compiler compiler = kQwen3Small.On(Chip::kM1);
  const double decode = compiler.EstimateStepSeconds(Form::kLean, {8, 1024});
  const double prompt = compiler.EstimateStepSeconds(Form::kLean, {128, 1024});
  EXPECT_LT(decode, prompt);
  EXPECT_LT(decode, compiler.EstimateStepSeconds(Form::kLean, {16, 8192}));
  EXPECT_LT(prompt / 128, decode / 8);
  EXPECT_LT(decode, compiler.EstimateStepSeconds(Form::kConservative, {8, 1024}));
}

TEST(ChipTest, ABrandNamesItsGenerationAndAnUnknownOneIsAnM1) {
  EXPECT_EQ(ane::ChipFromBrand("Apple M1 Max"), Chip::kM1);
  EXPECT_EQ(ane::ChipFromBrand("Apple M2"), Chip::kM2);
  EXPECT_EQ(ane::ChipFromBrand("Apple M3 Ultra"), Chip::kM3);
  EXPECT_EQ(ane::ChipFromBrand("Apple M5 Pro"), Chip::kM4);
  EXPECT_EQ(ane::ChipFromBrand("Apple M10"), Chip::kM4);
  for (const char* brand : {"", "Apple M", "Apple A18 Pro", "Apple M99999999999", "Intel Xeon"}) {
    EXPECT_EQ(ane::ChipFromBrand(brand), Chip::kM1) << brand;
  }
  EXPECT_EQ(AutoFormat(Chip::kM1), WeightFormat::kFp16);
  EXPECT_EQ(AutoFormat(Chip::kM2), WeightFormat::kInt8);
}

}  // namespace
}  // namespace anelmd::test
