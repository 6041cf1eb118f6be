#include <algorithm>
#include <cmath>
#include <random>

#include "daemon/backend/cpu/cpu_backend.h"
#include "daemon/backend/cpu/int4.h"
#include "daemon/backend/cpu/kernels/dispatch.h"
#include "daemon/base/half.h"
#include "daemon/model/description.h"
#include "tests/backend/tiny_model.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd::test {
namespace {

using ::testing::Contains;
using ::testing::Key;

const cpu::Kernels& Best() { return *cpu::SupportedKernels().front(); }

// A tiny model's tokens and expected logits, with the spec and weights of a GGUF file.
TinyModel FromGguf(const std::string& twin, const std::string& file) {
  TinyModel model(twin);
  model.spec = Must(ReadModelDescription(DataPath("gguf") / file)).spec;
  model.weights = Must(OpenWeights(DataPath("gguf") / file, model.spec));
  return model;
}

TinyModel Mixed() { return FromGguf("llama2", "mixed.gguf"); }

std::shared_ptr<const cpu::PackedModel> Pack(const TinyModel& model,
                                             WeightsChoice weights = WeightsChoice::kAuto) {
  return Must(cpu::PackModel(Best(), model.spec, model.weights, {.weights = weights}));
}

std::vector<float> LogitsOf(const TinyModel& model, int chunk = 32, int threads = 1,
                            const cpu::Kernels& kernels = Best(),
                            WeightsChoice weights = WeightsChoice::kAuto) {
  KvLedger ledger(kGiB);
  const auto pool = Must(cpu::ThreadPool::Create(threads));
  const auto backend = cpu::MakeCpuBackend(kernels, *pool, Pack(model, weights), ledger);
  return Feed(*backend, backend->Open(), model.tokens, chunk);
}

std::vector<Tensor*> MatricesOf(ModelWeights& weights) {
  std::vector<Tensor*> all = {&weights.embedding};
  if (weights.head) all.push_back(&*weights.head);
  for (LayerWeights& layer : weights.layers) {
    for (Linear* linear : {&layer.query, &layer.key, &layer.value, &layer.attention_output,
                           &layer.gate, &layer.up, &layer.down}) {
      all.push_back(&linear->weight);
    }
  }
  return all;
}

// Replaces each matrix by floats, with what `change` makes of its values.
template <typename Change>
void Widen(const TempDir& dir, TinyModel& model, const Change& change) {
  for (Tensor* tensor : MatricesOf(model.weights)) {
    std::vector<float> values(static_cast<size_t>(tensor->rows) * tensor->columns);
    ASSERT_TRUE(IsOk(tensor->ReadRows(0, values)));
    change(*tensor, values);
    const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size() * 4);
    *tensor = {tensor->name, ElementType::kF32, tensor->rows, tensor->columns,
               Must(OpenFile(dir.Write(tensor->name, bytes)))};
  }
}

// Q4_0 as its format's description has it.
void RoundAsQ4(std::span<float> block) {
  const float extreme = *std::ranges::max_element(block, {}, [](float x) { return std::abs(x); });
  const float scale = extreme / -8;
  for (float& x : block) {
    x = HalfToFloat(FloatToHalf(scale)) * (std::min(15.0F, std::floor(x / scale + 8.5F)) - 8);
  }
}

TEST(FormatsTest, AGgufTwinGivesTheLogitsOfTransformers) {
  for (const auto& [twin, file] : {std::pair{"llama3", "llama3.gguf"},
                                   {"llama-bias", "llama-bias-00001-of-00002.gguf"},
                                   {"qwen3", "qwen3.gguf"}}) {
    const TinyModel model = FromGguf(twin, file);
    // The bound of 16-bit weights, which int8 would miss by far.
    EXPECT_LT(RelativeError(LogitsOf(model), model.expected_logits), 2e-3) << file;
  }
}

TEST(FormatsTest, PackingKeepsEveryQuantisedValue) {
  TinyModel model = Mixed();
  const auto packed = Pack(model);
  std::vector<const cpu::PackedLinear*> linears = {&packed->embedding};
  for (const cpu::PackedLayer& layer : packed->layers) {
    linears.insert(linears.end(), {&layer.query, &layer.key, &layer.value, &layer.attention_output,
                                   &layer.gate, &layer.up, &layer.down});
  }
  const std::vector<Tensor*> tensors = MatricesOf(model.weights);
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i]->type == ElementType::kF32) continue;
    std::vector<float> stored(tensors[i]->columns), held(stored.size());
    for (int row = 0; row < tensors[i]->rows; ++row) {
      ASSERT_TRUE(IsOk(tensors[i]->ReadRows(row, stored)));
      linears[i]->weight.UnpackRow(row, held.data());
      ASSERT_TRUE(held == stored) << TraitsOf(tensors[i]->type).name << ", row " << row;
    }
  }
}

TEST(FormatsTest, AMixedFileGivesTheLogitsOfItsValuesAsFloats) {
  const TempDir dir;
  TinyModel floats = Mixed();
  Widen(dir, floats, [](const Tensor& /*tensor*/, std::vector<float>& /*values*/) {});
  // Each of the ten or so products on the way rounds its input by some 0.6%.
  EXPECT_LT(RelativeError(LogitsOf(Mixed()), LogitsOf(floats)), 0.03);
}

TEST(FormatsTest, ChunksThreadsAndInstructionSetsGiveTheSameBits) {
  const TinyModel model = Mixed();
  const std::vector<float> expected = LogitsOf(model, 1, 1, cpu::kScalarKernels);
  for (const cpu::Kernels* kernels : cpu::SupportedKernels()) {
    if (kernels == &cpu::kScalarKernels) continue;
    for (const auto& [chunk, threads] : {std::pair{1, 2}, {2, 1}, {7, 3}, {32, 5}}) {
      EXPECT_TRUE(LogitsOf(model, chunk, threads, *kernels) == expected)
          << kernels->name << ", " << chunk << " rows, " << threads << " threads";
    }
  }
}

TEST(FormatsTest, AskingForAWidthChangesOnlyMatricesOfFloats) {
  const TinyModel model = Mixed();
  EXPECT_THAT(Pack(model)->bytes_by_format, Contains(Key("bf16")));
  const auto packed = Pack(model, WeightsChoice::kInt4);
  EXPECT_THAT(packed->bytes_by_format, ::testing::Not(Contains(Key("bf16"))));
  EXPECT_THAT(packed->bytes_by_format, ::testing::IsSupersetOf({Key("int4"), Key("Q8_0")}));
  EXPECT_EQ(packed->format_name, "Q2_K");
  EXPECT_EQ(cpu::PackedSize(model.weights, WeightsChoice::kInt4), packed->memory.bytes.size());
}

TEST(FormatsTest, Int4ErrsNoMoreThanQ4InAnyBlockAndLessInAll) {
  std::mt19937 random(3);
  std::student_t_distribution<float> heavy_tails(5);
  double ours = 0;
  double theirs = 0;
  for (int round = 0; round < 2000; ++round) {
    std::array<float, 32> values{}, rounded{};
    for (float& value : values) value = 0.02F * heavy_tails(random);
    const auto error = [&] {
      double sum = 0;
      for (size_t i = 0; i < values.size(); ++i) sum += std::pow(values[i] - rounded[i], 2);
      return sum;
    };
    const QuantBlock block = cpu::QuantizeInt4(values.data()).value();
    WidenBlocks({&block, 1}, rounded.data());
    const double our_error = error();
    rounded = values;
    RoundAsQ4(rounded);
    EXPECT_LE(our_error, error() * 1.0001);  // the search compares sums of floats
    ours += our_error;
    theirs += error();
  }
  EXPECT_LT(ours, 0.95 * theirs);
}

TEST(FormatsTest, Int4TakesZerosAndTinyValues) {
  for (const float value : {0.0F, 1e-40F, 1e-7F}) {
    std::array<float, 32> values{}, rounded{};
    values.fill(value);
    const QuantBlock block = cpu::QuantizeInt4(values.data()).value();
    WidenBlocks({&block, 1}, rounded.data());
    EXPECT_NEAR(rounded[5], value, 2 * 0x1p-24);
  }
}

TEST(FormatsTest, Int4LogitsAreNoWorseThanQ4s) {
  double ours = 0;
  double theirs = 0;
  for (const std::string name : {"llama2", "llama3", "mistral", "qwen2", "qwen3"}) {
    const TempDir dir;
    TinyModel model(name);
    ours +=
        RelativeError(LogitsOf(model, 32, 1, Best(), WeightsChoice::kInt4), model.expected_logits);
    // llama.cpp, too, keeps the head wide.
    const std::string head = model.weights.head.value_or(model.weights.embedding).name;
    Widen(dir, model, [&head](const Tensor& tensor, std::vector<float>& values) {
      for (size_t i = 0; i < values.size() && tensor.name != head; i += 32) {
        RoundAsQ4(std::span(values).subspan(i, 32));
      }
    });
    theirs +=
        RelativeError(LogitsOf(model, 32, 1, Best(), WeightsChoice::kFp16), model.expected_logits);
  }
  EXPECT_LT(ours, theirs);
}

}  // namespace
}  // namespace anelmd::test
