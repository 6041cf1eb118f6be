#include <gmock/gmock.h>

#include <cstdlib>
#include <random>

#include "tests/sim/mil_text.h"
#include "tests/support/files.h"

namespace sim::test {
namespace {

using ::testing::AssertionResult;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::Pair;

std::string Replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

std::string Doubling(const Shape& shape) {
  return Mil({{"x", shape}}, Let("out", Tensor(shape), "add(x = x, y = x)"));
}

// `weight` defines w, a [2, 4] tensor.
std::string Projection(const std::string& weight = Const("w", Blob(Tensor({2, 4})))) {
  return Mil({{"x", {1, 4}}}, weight + Let("out", Tensor({1, 2}), Matmul("x", "w")));
}

class StaticRules : public ::testing::Test {
 protected:
  Report Checked(const std::string& mil) {
    std::filesystem::remove(dir_.path() / "model.mil");  // Overwriting waits for the disk.
    dir_.Write("model.mil", mil);
    return Check(dir_.path(), options_);
  }

  AssertionResult Passes(const std::string& mil) {
    const Report report = Checked(mil);
    return AssertionResult(report.ok()) << report.ErrorText();
  }

  AssertionResult Breaks(int rule, const std::string& words, const std::string& mil) {
    const Report report = Checked(mil);
    return AssertionResult(!report.ok() && report.errors[0].rule == rule &&
                           report.errors[0].message.find(words) != std::string::npos)
           << "errors: " << report.ErrorText();
  }

  anelmd::test::TempDir dir_;
  Options options_{.structure_only = true};
};

TEST_F(StaticRules, TheReportDescribesAProgramThatHasNoWeightFile) {
  const Report report = Checked(Projection());
  EXPECT_EQ(report.ErrorText(), "");
  EXPECT_TRUE(report.warnings.empty());
  EXPECT_THAT(report.ops, ElementsAre("const", "matmul"));
  EXPECT_THAT(report.parameters,
              ElementsAre(Pair("const", "name"), Pair("const", "val"), Pair("matmul", "name"),
                          Pair("matmul", "transpose_x"), Pair("matmul", "transpose_y"),
                          Pair("matmul", "x"), Pair("matmul", "y")));
  EXPECT_EQ(report.inputs.at(0).shape, (Shape{1, 4}));
  EXPECT_EQ(report.outputs.at(0).name, "out");
  EXPECT_EQ(report.op_count, 1);
  EXPECT_EQ(report.weight_bytes, 16);
}

TEST_F(StaticRules, ProgramsThatAppleCompiledPass) {
  const char* folder = std::getenv("ANELM_MIL_SAMPLES");
  if (!folder) GTEST_SKIP() << "ANELM_MIL_SAMPLES is not set";
  int files = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() != ".mil") continue;
    EXPECT_EQ(Check(entry.path(), options_).ErrorText(), "");
    ++files;
  }
  EXPECT_GT(files, 0);
}

TEST_F(StaticRules, Rule13HeaderAndNames) {
  const std::string good = Doubling({2});
  EXPECT_TRUE(Breaks(13, "model.mil:1:9: expected '1.3'", Replaced(good, "1.3", "1.0")));
  EXPECT_TRUE(Breaks(13, "coremlc-version", Replaced(good, "coremlc-version", "other")));
  EXPECT_TRUE(Breaks(13, "ios18", Replaced(good, "ios18", "ios17")));
  EXPECT_TRUE(
      Breaks(13, "model.mil:5:40: 'out' is used before", Replaced(good, "y = x", "y = out")));
  EXPECT_TRUE(Breaks(13, "'x' is assigned twice", Replaced(good, " out =", " x =")));
  EXPECT_TRUE(Breaks(13, "two ops have the name", Replaced(Projection(), "\"w\"", "\"out\"")));
  EXPECT_TRUE(Breaks(13, "do not fill", Projection(Const("w", Tensor({2, 4}) + "([1, 2])"))));
  EXPECT_THAT(Check(dir_.path() / "absent").ErrorText(), HasSubstr("cannot be read"));
}

TEST_F(StaticRules, DamagedTextIsRefusedOrRuns) {
  const std::string good = Mil(
      {{"x", {2, 4}}},
      Const("w", Tensor({2, 2}) + "([[1, 2], [3, 4]])") +
          Let("s", Tensor({2, 2}),
              "slice_by_size(x = x, begin = " + Ints({0, 1}) + ", size = " + Ints({2, 2}) + ")") +
          Let("t", Tensor({2, 2}), "transpose(x = s, perm = " + Ints({1, 0}) + ")") +
          Let("c", Tensor({4, 2}),
              "concat(axis = int32(0), interleave = bool(false), values = (s, t))") +
          Let("out", Tensor({4, 2}), Matmul("c", "w")));
  ASSERT_TRUE(Passes(good));
  for (size_t length = 0; length + 1 < good.size(); length += 3) {
    EXPECT_FALSE(Checked(good.substr(0, length)).ok()) << length;
  }
  const std::string_view alphabet = "0123-xwst,()[]\" ";
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    std::string text = good;
    text[random() % text.size()] = alphabet[random() % alphabet.size()];
    const Report report = Checked(text);
    if (!report.ok()) continue;
    const Floats ones(ElementCount(report.inputs.at(0).shape), 1);
    EXPECT_THAT(Executable(dir_.path()).Evaluate({{"x", Halves(ones)}}).non_finite,
                ::testing::IsEmpty());
  }
}

TEST_F(StaticRules, Rule14OpsArgumentsAndShapes) {
  const auto one = [](const Shape& shape, const std::string& call) {
    return Mil({{"x", {2, 4}}}, Let("out", Tensor(shape), call));
  };
  EXPECT_TRUE(Breaks(14, "not supported", one({2, 4}, "scatter(x = x)")));
  EXPECT_TRUE(Breaks(14, "no argument 'z'", one({2, 4}, "add(x = x, y = x, z = x)")));
  EXPECT_TRUE(Breaks(14, "lacks 'y'", one({2, 4}, "add(x = x)")));
  EXPECT_TRUE(Breaks(14, "must be fp16", one({2, 4}, "add(x = x, y = int32(1))")));
  EXPECT_TRUE(Breaks(14, "gives tensor<fp16, [2, 4]>", one({4, 2}, "silu(x = x)")));
  EXPECT_TRUE(Breaks(14, "broadcast", one({2, 4}, "add(x = x, y = " + Tensor({2}) + "([1, 2]))")));
  EXPECT_TRUE(Breaks(14, "contracted", one({2, 4}, Matmul("x", "x", false))));
  EXPECT_TRUE(Breaks(14, "no axis 2", one({2, 4}, "softmax(x = x, axis = int32(2))")));
  EXPECT_TRUE(Breaks(14, "constant", one({2, 4}, "softmax(x = x, axis = x)")));
  EXPECT_TRUE(Breaks(14, "elements", one({4}, "reshape(x = x, shape = " + Ints({4}) + ")")));
  EXPECT_TRUE(
      Breaks(14, "permutation", one({2, 2}, "transpose(x = x, perm = " + Ints({0, 0}) + ")")));
  EXPECT_TRUE(Breaks(14, "bounds",
                     one({2, 4}, "slice_by_size(x = x, begin = " + Ints({0, 1}) +
                                     ", size = " + Ints({2, 4}) + ")")));
  EXPECT_THAT(Checked(one({2, 4}, "tanh(x = x)")).warnings,
              ElementsAre(Field(&Diagnostic::message, HasSubstr("tanh"))));
  EXPECT_THAT(Checked(one({8}, "reshape(x = x, shape = " + Ints({8}) + ")")).warnings,
              ElementsAre(Field(&Diagnostic::message, HasSubstr("tensor literal"))));
}

TEST_F(StaticRules, Rule15RanksLengthsAndPortTypes) {
  EXPECT_TRUE(Passes(Doubling({1, 1, 1, 1, 16384})));
  EXPECT_TRUE(Breaks(15, "rank", Doubling({1, 1, 1, 1, 1, 2})));
  EXPECT_TRUE(Breaks(15, "static", Replaced(Doubling({2}), "[2]", "[?]")));
  EXPECT_TRUE(Breaks(15, "fp16 tensor",
                     Mil({{"x", {2}}}, Let("out", Tensor({2}, "bool"), "less(x = x, y = x)"))));
  EXPECT_TRUE(
      Breaks(15, "factors",
             Mil({{"x", {2}}}, Let("out", Tensor({10}), "tile(x = x, reps = " + Ints({5}) + ")"))));
  EXPECT_TRUE(Breaks(15, "'flat'",
                     Mil({{"x", {256, 256}}}, Let("flat", Tensor({65536}),
                                                  "reshape(x = x, shape = " + Ints({-1}) + ")") +
                                                  Let("out", Tensor({256, 256}), "silu(x = x)"))));
  options_.chip = Chip::kM3;
  EXPECT_TRUE(Breaks(15, "16384", Doubling({16385, 1})));
  options_.chip = Chip::kM4;
  EXPECT_TRUE(Passes(Doubling({65536})));
  EXPECT_TRUE(Breaks(15, "65536", Doubling({65537})));
}

TEST_F(StaticRules, Rule15SparesASparseWeightsFlatData) {
  EXPECT_TRUE(Passes(Mil({{"x", {1, 512}}},
                         Const("data", Blob(Tensor({100000}))) +
                             Const("mask", Blob(Tensor({512, 512}, "uint1"), 256000)) +
                             Let("w", Tensor({512, 512}),
                                 "constexpr_sparse_to_dense(nonzero_data = data, mask = mask)") +
                             Let("out", Tensor({1, 512}), Matmul("x", "w")))));
}

TEST_F(StaticRules, Rule16PortsOpsAndWeights) {
  EXPECT_TRUE(Breaks(16, "'y' is never read",
                     Mil({{"x", {2}}, {"y", {2}}}, Let("out", Tensor({2}), "silu(x = x)"))));
  EXPECT_TRUE(Breaks(16, "'x' is an input", Replaced(Doubling({2}), "(out)", "(out, x)")));
  const auto wide = [](int ops, int outputs) {
    std::string body;
    std::string names = "v0";
    for (int i = 0; i < ops; ++i) body += Let("v" + std::to_string(i), Tensor({2}), "silu(x = x)");
    for (int i = 1; i < outputs; ++i) names += ", v" + std::to_string(i);
    return Mil({{"x", {2}}}, body + Const("uncounted", "fp16(1)"), names);
  };
  EXPECT_TRUE(Passes(wide(1900, 126)));
  EXPECT_TRUE(Breaks(16, "1901 ops", wide(1901, 1)));
  EXPECT_TRUE(Breaks(16, "128 ports", wide(127, 127)));
  const auto heavy = [](int files, const Shape& shape) {
    std::string body = Let("out", Tensor({2}), "silu(x = x)");
    for (int i = 0; i < files; ++i) {
      const std::string name = "w" + std::to_string(i);
      body += Const(name, Blob(Tensor(shape), 64, name));
    }
    return Mil({{"x", {2}}}, body);
  };
  EXPECT_TRUE(Passes(heavy(8, {10000, 10000})));
  EXPECT_TRUE(Breaks(16, "weight bytes", heavy(8, {10000, 10001})));
  EXPECT_TRUE(Passes(heavy(15, {2})));
  EXPECT_TRUE(Breaks(16, "16 weight files", heavy(16, {2})));
}

TEST_F(StaticRules, Rule17EachFieldOfTheBlob) {
  options_.structure_only = false;
  EXPECT_TRUE(Breaks(17, "cannot be read", Projection()));
  const std::string good = WeightFile(Floats(8, 1));
  const std::tuple<size_t, uint32_t, std::string> damages[] = {
      {0, 2, "too high"},         {0, 0, "too low"},
      {4, 1, "version"},          {64, 0xDEADBEE0, "sentinel"},
      {68, 4, "type code 4"},     {72, 14, "14 bytes"},
      {72, 18, "bounds"},         {80, 64, "bounds"},
      {84, 0xFFFFFFFF, "bounds"}, {88, 4, "4 bits"}};
  for (const auto& [offset, value, words] : damages) {
    std::string bytes = good;
    Poke(bytes, offset, value);
    dir_.Write("weights.bin", bytes);
    EXPECT_TRUE(Breaks(17, words, Projection())) << words;
  }
  dir_.Write("weights.bin", good);
  EXPECT_TRUE(Passes(Projection()));
  EXPECT_TRUE(Breaks(17, "no record starts at 128", Replaced(Projection(), "(64)", "(128)")));
}

TEST_F(StaticRules, Rule17AlignmentIsWaivedOnlyWhenLenient) {
  EXPECT_TRUE(Breaks(17, "aligned", Replaced(Projection(), "(64)", "(66)")));
  options_.structure_only = false;
  std::string bytes = WeightFile(Floats(8, 1)).insert(128, 2, 0);
  Poke<uint64_t>(bytes, 80, 130);
  dir_.Write("weights.bin", bytes);
  EXPECT_TRUE(Breaks(17, "aligned", Projection()));
  options_.lenient = true;
  EXPECT_TRUE(Passes(Projection()));
}

TEST_F(StaticRules, Rule18Int8) {
  const std::string operands = "axis = int32(0), quantized_data = " + Blob(Tensor({2, 4}, "int8")) +
                               ", scale = " + Blob(Tensor({2}), 192) + ", zero_point = int8(0)";
  const std::string weight = Let("w", Tensor({2, 4}), "constexpr_affine_dequantize()", operands);
  const std::string good = Projection(weight);
  EXPECT_TRUE(Passes(good));
  EXPECT_EQ(Checked(good).weight_bytes, 12);
  EXPECT_TRUE(Breaks(18, "axis", Replaced(good, "int32(0)", "int32(1)")));
  EXPECT_TRUE(Breaks(18, "zero point", Replaced(good, "int8(0)", "int8(1)")));
  EXPECT_TRUE(Breaks(18, "each row", Replaced(good, "[2]", "[4]")));
  EXPECT_TRUE(Breaks(
      18, "no argument",
      Projection(Let("w", Tensor({2, 4}), "constexpr_affine_dequantize(" + operands + ")"))));
  EXPECT_TRUE(Breaks(
      18, "reshaped",
      Projection(weight + Let("r", Tensor({8}), "reshape(x = w, shape = " + Ints({8}) + ")"))));
}

TEST_F(StaticRules, Rule18TablesAndBlocks) {
  const auto table = [](const Shape& shape) {
    return Projection(Const("i", Blob(Tensor({2, 4}, "uint4"))) +
                      Const("t", Blob(Tensor(shape), 192)) +
                      Let("w", Tensor({2, 4}), "constexpr_lut_to_dense(indices = i, lut = t)"));
  };
  EXPECT_TRUE(Passes(table({1, 1, 16, 1})));
  EXPECT_TRUE(Passes(table({2, 1, 16, 1})));
  EXPECT_THAT(Checked(table({2, 1, 16, 1})).warnings, Contains(Field(&Diagnostic::rule, 18)));
  EXPECT_TRUE(Breaks(18, "rank", table({16, 1})));
  EXPECT_TRUE(Breaks(18, "divides the rows", table({3, 1, 16, 1})));
  EXPECT_TRUE(Breaks(18, "[G, 1, 16, 1]", table({1, 2, 16, 1})));
  const auto blocks = [](const std::string& element, const std::string& name) {
    return Const("d", Blob(Tensor({2, 4}, element))) + Const("s", Blob(Tensor({2, 2}), 192)) +
           Let(name, Tensor({2, 4}), "constexpr_blockwise_shift_scale(data = d, scale = s)");
  };
  const std::string dense = Let("w", Tensor({2, 4}), "add(x = b, y = fp16(0))");
  EXPECT_TRUE(Passes(Projection(blocks("int8", "b") + dense)));
  EXPECT_TRUE(Breaks(18, "not int4", Projection(blocks("int4", "b") + dense)));
  EXPECT_TRUE(Breaks(18, "straight into matmul", Projection(blocks("int8", "w"))));
}

TEST_F(StaticRules, Rule19AGainBetweenReshapes) {
  const auto gain = [](const Shape& shape) {
    const Shape flat = {ElementCount(shape)};
    return Mil({{"x", flat}},
               Const("g", Blob(Tensor(shape))) +
                   Let("a", Tensor(shape), "reshape(x = x, shape = " + Ints(shape) + ")") +
                   Let("b", Tensor(shape), "mul(x = a, y = g)") +
                   Let("out", Tensor(flat), "reshape(x = b, shape = " + Ints(flat) + ")"));
  };
  options_.chip = Chip::kM2;
  EXPECT_TRUE(Breaks(19, "gain", gain({1, 1024, 1, 1})));
  EXPECT_TRUE(Passes(gain({1, 1023, 1, 1})));
  EXPECT_TRUE(Passes(gain({1, 1024})));
  options_.chip = Chip::kM3;
  EXPECT_TRUE(Passes(gain({1, 1024, 1, 1})));
}

TEST_F(StaticRules, Rule19SlicesIntoConcat) {
  const auto joined = [](int64_t first_begin) {
    const auto slice = [](const std::string& name, int64_t begin) {
      return Let(
          name, Tensor({1, 2}),
          "slice_by_size(x = x, begin = " + Ints({0, begin}) + ", size = " + Ints({1, 2}) + ")");
    };
    return Mil({{"x", {1, 4}}},
               slice("a", first_begin) + slice("b", 2) +
                   Let("out", Tensor({1, 4}),
                       "concat(axis = int32(1), interleave = bool(false), values = (b, a))"));
  };
  options_.chip = Chip::kM3;
  EXPECT_TRUE(Passes(joined(0)));
  EXPECT_TRUE(Breaks(19, "concat", joined(1)));
  options_.chip = Chip::kM4;
  EXPECT_TRUE(Passes(joined(1)));
}

TEST_F(StaticRules, Rule19OtherPatterns) {
  const std::string zeroed = Mil(
      {{"x", {4}}},
      Let("r", Tensor({1}), "reduce_sum(x = x, keep_dims = bool(true), axes = " + Ints({0}) + ")") +
          Let("out", Tensor({1}), "mul(x = fp16(0), y = r)"));
  EXPECT_TRUE(Breaks(19, "multiplied by 0", zeroed));
  EXPECT_TRUE(Passes(Replaced(zeroed, "fp16(0)", "fp16(2)")));
  const auto conv = [](int64_t batch) {
    return Mil(
        {{"x", {batch, 2, 1, 3}}, {"w", {4, 2, 1, 1}}},
        Let("out", Tensor({batch, 4, 1, 3}),
            "conv(x = x, weight = w, groups = int32(1), pad_type = string(\"valid\"), pad = " +
                Ints({0, 0, 0, 0}) + ", strides = " + Ints({1, 1}) +
                ", dilations = " + Ints({1, 1}) + ")"));
  };
  EXPECT_TRUE(Passes(conv(1)));
  EXPECT_TRUE(Breaks(19, "run-time weight", conv(2)));
  const auto unary = [](const std::string& op) {
    return Mil({{"x", {2}}}, Let("out", Tensor({2}), op + "(x = x)"));
  };
  for (const char* op : {"square", "floor", "ceil", "round"}) EXPECT_FALSE(Passes(unary(op)));
  options_.chip = Chip::kM2;
  EXPECT_TRUE(Breaks(19, "M3", unary("sin")));
  options_.chip = Chip::kM3;
  EXPECT_TRUE(Passes(unary("sin")));
}

}  // namespace
}  // namespace sim::test
