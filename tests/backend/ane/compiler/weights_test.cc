#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>

#include "tests/backend/ane/compiler/variants.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd::test {
namespace {

namespace fs = std::filesystem;
using ane::Chip;
using ane::Compiler;
using ane::Form;
using ane::WeightFormat;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

// Of the first layer's `up`, as the programs have it.
double ErrorOfUp(const TinyModel& model, WeightFormat format) {
  return RelativeError(ValuesOf(Compile(model, format).EffectiveWeights().layers[0].up.weight),
                       ValuesOf(model.weights.layers[0].up.weight));
}

std::vector<fs::path> FilesIn(const fs::path& root) {
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root)) {
    if (entry.is_regular_file()) files.push_back(entry.path());
  }
  return files;
}

fs::path WriteFirst(const Compiler& compiler, Form form, ane::Shape shape, const fs::path& root,
                    const ProgressCallback& progress = {}) {
  return Must(
      compiler.Write(Must(compiler.Decoder(form, shape))[0], root, progress, Cancellation()));
}

TEST(WeightsTest, EachFormatComesNearTheErrorThatTheoryGivesIt) {
  const TinyModel model("mistral");
  EXPECT_LT(ErrorOfUp(model, WeightFormat::kFp16), 0x1p-12);
  // Steps of 1/127 of some 2.5 deviations, over sqrt(12).
  EXPECT_LT(ErrorOfUp(model, WeightFormat::kInt8), 0.007);
  // The best 16 levels for a bell curve leave 0.0975.
  EXPECT_LT(ErrorOfUp(model, WeightFormat::kInt4), 0.1);
}

TEST(WeightsTest, FourBitsCopeWithRowsAndColumnsOfVeryDifferentSizes) {
  TinyModel model("llama3");
  Edit(model.weights.layers[0].up.weight, [](int row, int column, float value) {
    return row == 5 ? 0 : value * (row % 2 == 0 ? 1 : 6) * (column % 2 == 0 ? 1 : 6);
  });
  EXPECT_EQ(Compile(model, WeightFormat::kInt4).BytesByFormat(),
            Compile(TinyModel("llama3"), WeightFormat::kInt4).BytesByFormat());
  EXPECT_LT(ErrorOfUp(model, WeightFormat::kInt4), 0.11);
}

TEST(WeightsTest, BytesAreReportedByFormat) {
  const TinyModel model("llama3");
  const int64_t head = int64_t{model.spec.vocab_size} * 64;
  const int64_t values = 2 * 32 * 64;
  const int64_t rest = 2 * (2 * 64 + 32 + 3 * 128) * 64;
  const int64_t all = head + values + rest;
  EXPECT_THAT(Compile(model, WeightFormat::kFp16).BytesByFormat(), ElementsAre(2 * all, 0, 0));
  EXPECT_THAT(Compile(model, WeightFormat::kInt8).BytesByFormat(), ElementsAre(0, all, 0));
  EXPECT_THAT(Compile(model, WeightFormat::kInt4).BytesByFormat(),
              ElementsAre(0, head + values, rest / 2));
}

TEST(WeightsTest, AMatrixThatFailsItsGateAloneGetsAWiderFormat) {
  TinyModel model("llama3");
  model.spec.ffn_size = 512;
  for (LayerWeights& layer : model.weights.layers) {
    Randomize(layer.gate.weight, 512, 64, 0.1F);
    Randomize(layer.up.weight, 512, 64, 0.1F);
    Randomize(layer.down.weight, 64, 512, 0.1F);
  }
  const auto plain = Compile(model, WeightFormat::kInt4).BytesByFormat();
  Tensor& up = model.weights.layers[0].up.weight;
  const int64_t elements = int64_t{up.rows} * up.columns;

  // The mean error is as ever, but that of the one large row is several times a usual weight.
  Edit(up, [](int row, int, float value) { return row == 0 ? value * 300 : value; });
  EXPECT_THAT(Compile(model, WeightFormat::kInt4).BytesByFormat(),
              ElementsAre(0, plain[1] + elements, plain[2] - elements / 2));

  // These are below the smallest step that int8 has.
  Randomize(up, up.rows, up.columns, 1e-5F);
  EXPECT_EQ(Compile(model, WeightFormat::kInt8).BytesByFormat()[0], 2 * elements);
}

TEST(WeightsTest, AValueBeyondFp16IsRefusedByName) {
  TinyModel model("llama3");
  Edit(model.weights.layers[1].gate.weight,
       [](int row, int column, float value) { return row + column == 0 ? 1e6F : value; });
  for (const auto format : {WeightFormat::kFp16, WeightFormat::kInt8, WeightFormat::kInt4}) {
    EXPECT_TRUE(FailsWith(
        Compiler::Create(model.spec, model.weights, Chip::kM1, format, {}, Cancellation()),
        Reason::kModelUnsupported, "layers.1.mlp.gate_proj", "CPU backend"));
  }
}

TEST(WeightsTest, EffectiveWeightsReadAlikeInAnyPieces) {
  TinyModel model("llama3");
  // Rows of 72 straddle the pieces in which a Tensor reads.
  Tensor& head = model.weights.head.emplace(model.weights.embedding);
  model.spec.vocab_size = 1000;
  Randomize(head, 1000, 72, 0.1F);
  const Tensor effective = *Compile(model, WeightFormat::kInt8).EffectiveWeights().head;
  const std::vector<float> whole = ValuesOf(effective);
  std::vector<float> row(72);
  for (int i = 0; i < 1000; ++i) {
    ASSERT_TRUE(IsOk(effective.ReadRows(i, row)));
    ASSERT_TRUE(std::ranges::equal(row, std::span(whole).subspan(i * 72, 72))) << i;
  }
}

TEST(WriteTest, ShapesFormsAndLaterRunsShareOneWeightFile) {
  const TinyModel model("qwen3");
  const TempDir root;
  Progress last;
  const fs::path first = WriteFirst(Compile(model), Form::kLean, {8, 64}, root.path(),
                                    [&](const Progress& progress) { last = progress; });
  EXPECT_EQ(last.done, fs::file_size(first / "weights.bin"));
  EXPECT_EQ(last.done, last.total);

  const fs::path second = WriteFirst(Compile(model), Form::kConservative, {3, 32}, root.path(),
                                     [](const Progress&) { ADD_FAILURE() << "written again"; });
  EXPECT_NE(first, second);
  EXPECT_TRUE(fs::equivalent(first / "weights.bin", second / "weights.bin"));
}

TEST(WriteTest, AStaleOrCutWeightFileIsNotReused) {
  TinyModel model("qwen3");
  const TempDir root;
  const auto write = [&] {
    return WriteFirst(Compile(model), Form::kLean, {8, 64}, root.path()) / "weights.bin";
  };
  const std::string original = Slurp(write());
  fs::resize_file(write(), 1000);
  EXPECT_TRUE(Slurp(write()) == original);

  Edit(model.weights.layers[1].down.weight,
       [](int row, int column, float value) { return row + column == 0 ? 1 : value; });
  EXPECT_FALSE(Slurp(write()) == original);
}

TEST(WriteTest, CancellingStopsTheWorkAndLeavesNoFile) {
  const TinyModel model("qwen3");
  const TempDir root;
  Cancellation writing;
  const Compiler compiler = Compile(model);
  EXPECT_TRUE(FailsWith(
      compiler.Write(
          compiler.Head()[0], root.path(), [&](const Progress&) { writing.Cancel(); }, writing),
      Reason::kCancelled));
  EXPECT_THAT(FilesIn(root.path()), IsEmpty());

  Cancellation measuring;
  int reports = 0;
  const auto cancel = [&](const Progress&) {
    ++reports;
    measuring.Cancel();
  };
  EXPECT_TRUE(FailsWith(Compiler::Create(model.spec, model.weights, Chip::kM1, WeightFormat::kInt4,
                                         cancel, measuring),
                        Reason::kCancelled));
  EXPECT_EQ(reports, 1);
}

TEST(WriteTest, AFolderThatCannotBeMadeIsNamed) {
  const TempDir root;
  const Compiler compiler = Compile(TinyModel("qwen3"));
  EXPECT_TRUE(
      FailsWith(compiler.Write(compiler.Head()[0], root.Write("file", ""), {}, Cancellation()),
                Reason::kIoFailed, "file/head-0"));
}

}  // namespace
}  // namespace anelmd::test
