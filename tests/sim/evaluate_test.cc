#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <random>

#include "tests/sim/mil/kernels.h"
#include "tests/sim/mil_text.h"
#include "tests/support/files.h"

namespace sim::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::FloatNear;
using ::testing::Pointwise;

constexpr float kInf = INFINITY;

struct Input {
  Shape shape;
  Floats values;
};

Input Row(const Floats& values) { return {{1, std::ssize(values)}, values}; }

Input Counting(const Shape& shape) {
  Floats values(ElementCount(shape));
  std::iota(values.begin(), values.end(), 0);
  return {shape, values};
}

Input Random(const Shape& shape, unsigned seed) {
  std::mt19937 random(seed);
  Floats values(ElementCount(shape));
  for (float& value : values) value = RoundToHalf(static_cast<float>(random() % 4001) / 1000 - 2);
  return {shape, values};
}

class Evaluate : public ::testing::Test {
 protected:
  // The inputs are named x, y and z. `before` holds statements that the call needs.
  Floats Of(const std::string& call, const Shape& shape, const std::vector<Input>& inputs,
            const std::string& before = "") {
    std::vector<Port> ports;
    Tensors tensors;
    for (const Input& input : inputs) {
      ports.push_back({std::string(1, "xyz"[ports.size()]), input.shape});
      tensors[ports.back().name] = Halves(input.values);
    }
    std::filesystem::remove(dir_.path() / "model.mil");  // Overwriting waits for the disk.
    dir_.Write("model.mil", Mil(ports, before + Let("out", Tensor(shape), call)));
    const Evaluation evaluation = Executable(dir_.path(), options_).Evaluate(tensors);
    non_finite_ = evaluation.non_finite;
    Floats values;
    for (Half half : evaluation.outputs.at("out")) values.push_back(FromHalf(half));
    return values;
  }

  Floats Binary(const std::string& op, const Floats& x, const Floats& y) {
    return Of(op + "(x = x, y = y)", Row(x).shape, {Row(x), Row(y)});
  }
  Floats Unary(const std::string& op, const Floats& x, const std::string& more = "") {
    return Of(op + "(x = x" + more + ")", Row(x).shape, {Row(x)});
  }
  Floats Reduce(const std::string& op, const Input& x, const Shape& axes, const Shape& shape) {
    const std::string keep = shape.size() == x.shape.size() ? "true" : "false";
    return Of(op + "(x = x, axes = " + Ints(axes) + ", keep_dims = bool(" + keep + "))", shape,
              {x});
  }
  float Dot(const Floats& x, const Floats& y) {
    return Of(Matmul("x", "y"), {1, 1}, {Row(x), Row(y)})[0];
  }

  anelmd::test::TempDir dir_;
  Options options_;
  std::vector<NonFinite> non_finite_;
};

TEST(Half, EveryValueAndEveryTieConvertsAsIeeeSays) {
  const auto value = [](int bits) {
    return static_cast<float>(bits < 1024 ? std::ldexp(bits, -24)
                                          : std::ldexp(1024 + bits % 1024, bits / 1024 - 25));
  };
  for (int bits = 0; bits < kHalfInfinity; ++bits) {
    const float tie = (value(bits) + value(bits + 1)) / 2;
    ASSERT_EQ(FromHalf(bits | kHalfSign), -value(bits));
    ASSERT_EQ(ToHalf(-tie), (bits + bits % 2) | kHalfSign);
    ASSERT_EQ(ToHalf(std::nextafter(tie, 0.0F)), bits);
    ASSERT_EQ(ToHalf(std::nextafter(tie, kInf)), bits + 1);
  }
}

TEST_F(Evaluate, BinaryOps) {
  const Floats x = {6, -2, 0.25};
  const Floats y = {3, 4, 0.5};
  EXPECT_THAT(Binary("add", x, y), ElementsAre(9, 2, 0.75));
  EXPECT_THAT(Binary("sub", x, y), ElementsAre(3, -6, -0.25));
  EXPECT_THAT(Binary("mul", x, y), ElementsAre(18, -8, 0.125));
  EXPECT_THAT(Binary("real_div", x, y), ElementsAre(2, -0.5, 0.5));
  EXPECT_THAT(Binary("maximum", x, y), ElementsAre(6, 4, 0.5));
  EXPECT_THAT(Binary("minimum", x, y), ElementsAre(3, -2, 0.25));
  EXPECT_THAT(Binary("pow", x, y), ElementsAre(216, 16, 0.5));
}

TEST_F(Evaluate, Broadcasting) {
  EXPECT_THAT(Of("sub(x = fp16(0x1.8p+1), y = x)", {2}, {Counting({2})}), ElementsAre(3, 2));
  EXPECT_THAT(Of("add(x = x, y = y)", {2, 2, 3}, {Counting({2, 1, 3}), {{2, 1}, {10, 20}}}),
              ElementsAre(10, 11, 12, 20, 21, 22, 13, 14, 15, 23, 24, 25));
  EXPECT_EQ(Of("mul(x = x, y = y)", {1, 2000}, {Counting({2000}), Row({1})}),
            Counting({2000}).values);
}

TEST_F(Evaluate, ComparisonsSelectAndCast) {
  const std::vector<Input> inputs = {Row({1, 5, 3}), Row({2, 4, 3})};
  const auto test = [](const std::string& call) { return Let("c", Tensor({1, 3}, "bool"), call); };
  const std::string cast = "cast(x = c, dtype = string(\"fp16\"))";
  EXPECT_THAT(
      Of("select(cond = c, a = x, b = fp16(9))", {1, 3}, inputs, test("less(x = x, y = y)")),
      ElementsAre(1, 9, 9));
  EXPECT_THAT(Of(cast, {1, 3}, inputs, test("greater(x = x, y = y)")), ElementsAre(0, 1, 0));
  EXPECT_THAT(Of(cast, {1, 3}, {Row({-3, 0, 2})}, test("cast(x = x, dtype = string(\"bool\"))")),
              ElementsAre(1, 0, 1));
}

TEST_F(Evaluate, UnaryOps) {
  options_ = {.chip = Chip::kM3, .exact_activations = true};
  const auto near = [](const Floats& values) { return Pointwise(FloatNear(1e-3), values); };
  EXPECT_THAT(Unary("silu", {-1, 2}), near({-0.26894, 1.76159}));
  EXPECT_THAT(Unary("sigmoid", {-1, 2}), near({0.26894, 0.88080}));
  EXPECT_THAT(Unary("tanh", {-1, 2}), near({-0.76159, 0.96403}));
  EXPECT_THAT(Unary("exp", {-1, 1}), near({0.36788, 2.71828}));
  EXPECT_THAT(Unary("sin", {-1, 2}), near({-0.84147, 0.90930}));
  EXPECT_THAT(Unary("cos", {-1, 2}), near({0.54030, -0.41615}));
  EXPECT_THAT(Unary("gelu", {-1, 2}, ", mode = string(\"EXACT\")"), near({-0.15866, 1.95450}));
  EXPECT_THAT(Unary("log", {0, 1}, ", epsilon = fp16(1)"), near({0, 0.69315}));
  EXPECT_THAT(Unary("sqrt", {9, 0.25}), ElementsAre(3, 0.5));
  EXPECT_THAT(Unary("abs", {-3, 2}), ElementsAre(3, 2));
  EXPECT_THAT(Unary("rsqrt", {3, 15}, ", epsilon = fp16(1)"), ElementsAre(0.5, 0.25));
  EXPECT_THAT(Unary("inverse", {3, -3}, ", epsilon = fp16(1)"), ElementsAre(0.25, -0.5));
  EXPECT_THAT(Unary("clip", {-3, 0, 3}, ", alpha = fp16(-1), beta = fp16(2)"),
              ElementsAre(-1, 0, 2));
}

TEST_F(Evaluate, ReductionsAndSoftmax) {
  EXPECT_THAT(Reduce("reduce_sum", Counting({2, 2, 2}), {0, 2}, {2}), ElementsAre(10, 18));
  EXPECT_THAT(Reduce("reduce_mean", Counting({2, 3}), {0}, {1, 3}), ElementsAre(1.5, 2.5, 3.5));
  EXPECT_THAT(Reduce("reduce_max", Row({-4, -2, -3}), {-1}, {1}), ElementsAre(-2));
  EXPECT_THAT(Reduce("reduce_l2_norm", {{2, 2}, {3, -4, 5, 12}}, {1}, {2, 1}), ElementsAre(5, 13));
  EXPECT_THAT(Unary("softmax", {1000, 1001, -10000}, ", axis = int32(-1)"),
              Pointwise(FloatNear(3e-4), Floats{0.26894, 0.73106, 0}));
  EXPECT_THAT(Of("softmax(x = x, axis = int32(0))", {2, 2}, {{{2, 2}, {7, 0, 7, -10000}}}),
              ElementsAre(0.5, 1, 0.5, 0));
}

TEST_F(Evaluate, LayoutOps) {
  const Input x = Counting({2, 3});
  EXPECT_EQ(Of("reshape(x = x, shape = " + Ints({3, -1}) + ")", {3, 2}, {x}), x.values);
  EXPECT_EQ(Of("expand_dims(x = x, axes = " + Ints({1, 3}) + ")", {2, 1, 3, 1}, {x}), x.values);
  EXPECT_EQ(Of("squeeze(x = x, axes = " + Ints({1}) + ")", {2, 3}, {Counting({2, 1, 3})}),
            x.values);
  EXPECT_THAT(Of("slice_by_size(x = x, begin = " + Ints({0, 1}) + ", size = " + Ints({2, -1}) + ")",
                 {2, 2}, {x}),
              ElementsAre(1, 2, 4, 5));
  EXPECT_THAT(Of("concat(values = (y, x), axis = int32(1), interleave = bool(false))", {2, 4},
                 {x, {{2, 1}, {8, 9}}}),
              ElementsAre(8, 0, 1, 2, 9, 3, 4, 5));
  EXPECT_THAT(Of("tile(x = x, reps = " + Ints({1, 2}) + ")", {2, 6}, {x}),
              ElementsAre(0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5));
  EXPECT_THAT(
      Of("concat(values = (b, a), axis = int32(0), interleave = bool(false))", {4, 2},
         {Counting({2, 4})},
         Tensor({2, 2}) + " a, " +
             Let("b", Tensor({2, 2}), "split(x = x, axis = int32(1), num_splits = int32(2))")),
      ElementsAre(2, 3, 6, 7, 0, 1, 4, 5));
}

TEST_F(Evaluate, EveryPermutationOfThreeAxes) {
  const Shape shape = {9, 10, 17};
  const Shape strides = {170, 17, 1};
  Shape p = {0, 1, 2};
  do {
    Floats expected;
    for (int64_t i = 0; i < shape[p[0]]; ++i) {
      for (int64_t j = 0; j < shape[p[1]]; ++j) {
        for (int64_t k = 0; k < shape[p[2]]; ++k)
          expected.push_back(i * strides[p[0]] + j * strides[p[1]] + k * strides[p[2]]);
      }
    }
    EXPECT_EQ(Of("transpose(x = x, perm = " + Ints(p) + ")",
                 {shape[p[0]], shape[p[1]], shape[p[2]]}, {Counting(shape)}),
              expected);
  } while (std::next_permutation(p.begin(), p.end()));
}

TEST_F(Evaluate, AReshapedValueKeepsItsMemoryUntilItsLastReader) {
  const std::string body =
      Let("a", Tensor({2}), "add(x = x, y = fp16(10))") +
      Let("view", Tensor({1, 2}), "reshape(x = a, shape = " + Ints({1, 2}) + ")") +
      Let("b", Tensor({2}), "add(x = x, y = fp16(100))");
  EXPECT_THAT(Of("add(x = view, y = b)", {1, 2}, {Counting({2})}, body), ElementsAre(110, 112));
}

// The plain loop gives each row by itself, so equal bits also show that rows are independent.
TEST_F(Evaluate, BatchedMatmulHasTheBitsOfAPlainLoop) {
  constexpr int64_t kRows = 67, kDepth = 21, kColumns = 19;
  for (int variant = 0; variant < 8; ++variant) {
    const bool tx = variant & 1;
    const bool ty = variant & 2;
    const Input x = Random(tx ? Shape{2, 1, kDepth, kRows} : Shape{2, 1, kRows, kDepth}, 1);
    const Input y = Random(ty ? Shape{3, kColumns, kDepth} : Shape{3, kDepth, kColumns}, 2);
    Floats expected;
    for (int64_t i = 0; i < 6 * kRows * kColumns; ++i) {
      const int64_t batch = i / (kRows * kColumns), r = i / kColumns % kRows, c = i % kColumns;
      float sum = 0;
      for (int64_t k = 0; k < kDepth; ++k) {
        sum += x.values[batch / 3 * kRows * kDepth + (tx ? k * kRows + r : r * kDepth + k)] *
               y.values[batch % 3 * kColumns * kDepth + (ty ? c * kDepth + k : k * kColumns + c)];
      }
      expected.push_back(RoundToHalf(sum));
    }
    UsePortableKernels(variant & 4);
    EXPECT_EQ(Of(Matmul("x", "y", ty, tx), {2, 3, kRows, kColumns}, {x, y}), expected) << variant;
    UsePortableKernels(false);
  }
}

TEST_F(Evaluate, MaskedSlotsChangeNoBitOfAttention) {
  const auto attend = [&](int64_t gap) {
    const Floats scores = Random({40}, 3).values;
    const Floats values = Random({40}, 4).values;
    Floats spread_scores(40 * gap, -10000);
    Floats spread_values(40 * gap, 30000);
    for (int64_t i = 0; i < 40; ++i) {
      spread_scores[i * gap] = scores[i];
      spread_values[i * gap] = values[i];
    }
    return Of(Matmul("p", "y"), {1, 1}, {Row(spread_scores), Row(spread_values)},
              Let("p", Tensor({1, 40 * gap}), "softmax(x = x, axis = int32(1))"));
  };
  EXPECT_EQ(attend(7), attend(1));
}

TEST_F(Evaluate, Conv) {
  const auto conv = [](const std::string& type, int groups, int stride, int dilation) {
    return "conv(x = x, weight = y, groups = int32(" + std::to_string(groups) +
           "), pad_type = string(\"" + type + "\"), pad = " + Ints({0, 0, 1, 0}) +
           ", strides = " + Ints({1, stride}) + ", dilations = " + Ints({1, dilation}) + ")";
  };
  const Input x = Counting({1, 2, 1, 3});
  const Input taps = {{2, 1, 1, 2}, {1, 10, 2, 1}};
  EXPECT_THAT(Of(conv("valid", 1, 1, 1), {1, 1, 1, 3}, {x, {{1, 2, 1, 1}, {1, 10}}}),
              ElementsAre(30, 41, 52));
  EXPECT_THAT(Of(conv("same", 2, 1, 1), {1, 2, 1, 3}, {x, taps}),
              ElementsAre(10, 21, 2, 10, 13, 10));
  EXPECT_THAT(Of(conv("custom", 2, 2, 1), {1, 2, 1, 2}, {x, taps}), ElementsAre(0, 21, 3, 13));
  EXPECT_THAT(Of(conv("valid", 2, 1, 2), {1, 2, 1, 1}, {x, taps}), ElementsAre(20, 11));
}

TEST_F(Evaluate, CompressedWeights) {
  const auto dense = [&](const std::string& call, const std::string& attributes = "") {
    return Of("add(x = x, y = w)", {2, 2}, {Row({0})}, Let("w", Tensor({2, 2}), call, attributes));
  };
  const std::string data = Tensor({2, 2}, "int8") + "([1, -128, 3, 127])";
  EXPECT_THAT(dense("constexpr_affine_dequantize()",
                    "axis = int32(0), zero_point = int8(0), quantized_data = " + data +
                        ", scale = " + Tensor({2}) + "([0.5, 2])"),
              ElementsAre(0.5, -64, 6, 254));
  EXPECT_THAT(
      dense("constexpr_blockwise_shift_scale(data = " + data + ", scale = " + Tensor({1, 2}) +
            "([0.5, 2]), offset = " + Tensor({1, 2}, "int8") + "([1, -1]))"),
      ElementsAre(0, -254, 1, 256));
  Shape entries(32);
  std::iota(entries.begin(), entries.end(), 100);
  EXPECT_THAT(dense("constexpr_lut_to_dense(indices = " + Tensor({2, 2}, "uint4") +
                    "([15, 1, 0, 2]), lut = " + Tensor({2, 1, 16, 1}) + "(" + List(entries) + "))"),
              ElementsAre(115, 101, 116, 118));
  EXPECT_THAT(dense("constexpr_sparse_to_dense(mask = " + Tensor({2, 2}, "uint1") +
                    "([0, 1, 1, 0]), nonzero_data = " + Tensor({2}) + "([7, 8]))"),
              ElementsAre(0, 7, 8, 0));
}

TEST_F(Evaluate, Rule20RoundsBetweenOpsAndAccumulatesWider) {
  EXPECT_THAT(Of("sub(x = a, y = x)", {1, 1}, {Row({2048})},
                 Let("a", Tensor({1, 1}), "add(x = x, y = fp16(1))")),
              ElementsAre(0));
  Floats terms(1025, 1);
  terms[0] = 4096;
  const Floats ones(1025, 1);
  EXPECT_EQ(Dot(terms, ones), 5120);
  EXPECT_THAT(Reduce("reduce_sum", Row(terms), {1}, {1}), ElementsAre(5120));
  options_.four_lane_rounding = true;  // The figures below were measured on hardware, by others.
  EXPECT_EQ(Dot(terms, ones), 5116);
  EXPECT_EQ(Dot(Floats(16000, 1), Floats(16000, 1)), 16000);
  EXPECT_THAT(Reduce("reduce_sum", Row(terms), {1}, {1}), ElementsAre(5116));
}

TEST_F(Evaluate, Rule21TheMatmulCeilingHoldsForPartialSums) {
  EXPECT_EQ(Dot({16384, 16368}, {1, 1}), 32752);
  EXPECT_EQ(Dot({16384, 16384}, {-1, -1}), -kInf);
  EXPECT_EQ(Dot({20000, 20000, 20000}, {1, 1, -1}), kInf);
  EXPECT_EQ(Dot({20000, 20000, 20000}, {1, -1, 1}), 20000);
  EXPECT_THAT(Reduce("reduce_sum", Row({20000, 20000}), {1}, {1}), ElementsAre(40000));
}

TEST_F(Evaluate, Rule21SlicesAndInt8HaveANarrowRange) {
  const auto slice = [&](int64_t begin) {
    return Of("slice_by_size(x = x, begin = " + Ints({0, begin}) + ", size = " + Ints({1, 2}) + ")",
              {1, 2}, {Row({4096, 4094, -4096})});
  };
  options_.chip = Chip::kM3;
  EXPECT_THAT(slice(0), ElementsAre(4096, 4094));
  EXPECT_THAT(slice(1), ElementsAre(4094, -kInf));
  options_.chip = Chip::kM4;
  EXPECT_THAT(slice(1), ElementsAre(4094, -4096));
  const std::string weight =
      Let("w", Tensor({1, 1}), "constexpr_affine_dequantize()",
          "axis = int32(0), zero_point = int8(0), quantized_data = " + Tensor({1, 1}, "int8") +
              "([1]), scale = " + Tensor({1}) + "([0.5])");
  EXPECT_THAT(Of(Matmul("x", "w"), {2, 1}, {{{2, 1}, {4094, 4096}}}, weight),
              ElementsAre(2047, kInf));
}

TEST_F(Evaluate, Rule22AnOverflowHidesButIsRecorded) {
  EXPECT_THAT(Binary("mul", {kInf, NAN, kInf}, {0, 1, -2}), ElementsAre(0, kInf, -kInf));
  EXPECT_THAT(Binary("add", {kInf}, {-kInf}), ElementsAre(0));
  EXPECT_THAT(Unary("sqrt", {-1}), ElementsAre(kInf));
  EXPECT_EQ(Dot({0, 2}, {kInf, 3}), 6);
  EXPECT_THAT(non_finite_, ElementsAre(Field(&NonFinite::op, "input")));
  EXPECT_THAT(Of("sub(x = square, y = square)", {1, 2}, {Row({255, 256})},
                 Let("square", Tensor({1, 2}), "mul(x = x, y = x)")),
              Each(0));
  ASSERT_THAT(non_finite_, ElementsAre(Field(&NonFinite::variable, "square")));
  EXPECT_EQ(non_finite_[0].count, 1);
}

TEST_F(Evaluate, Rule23OnlyTheM1FlushesSubnormalFactors) {
  const Floats tiny(9, 0x1p-15);
  const Floats large(9, -1024);
  EXPECT_THAT(Binary("mul", tiny, large), Each(0));
  EXPECT_THAT(Binary("mul", Floats(9, -0x1p-14), large), Each(0x1p-4));
  EXPECT_THAT(Binary("add", tiny, tiny), Each(0x1p-14));
  EXPECT_EQ(Dot(tiny, large), 0);
  EXPECT_EQ(Dot(large, tiny), 0);
  options_.chip = Chip::kM2;
  EXPECT_THAT(Binary("mul", tiny, large), Each(-0x1p-5));
  EXPECT_EQ(Dot(large, tiny), -9 * 0x1p-5);
}

TEST_F(Evaluate, Rule23ActivationsErrAsMuchAsThePublishedTables) {
  Floats x;
  for (int i = -1000; i <= 1000; ++i) x.push_back(static_cast<float>(i) / 64);
  const auto worst = [&](const std::string& op, double (*exact)(double)) {
    const Floats values = Unary(op, x);
    double error = 0;
    for (size_t i = 0; i < x.size(); ++i)
      error = std::max(error, std::abs(values[i] - exact(x[i])));
    return error;
  };
  EXPECT_NEAR(worst("sigmoid", [](double v) { return 1 / (1 + std::exp(-v)); }), 0.0034, 0.0004);
  EXPECT_NEAR(worst("tanh", [](double v) { return std::tanh(v); }), 0.0017, 0.0002);
  EXPECT_NEAR(Unary("silu", {0})[0], -0.001259, 1e-6);
}

TEST_F(Evaluate, Rule24ThePessimisticNormOverflows) {
  EXPECT_THAT(Reduce("reduce_l2_norm", Row({3000, 4000}), {1}, {1}), ElementsAre(5000));
  options_.pessimistic_l2_norm = true;
  EXPECT_THAT(Reduce("reduce_l2_norm", Row({30, 40}), {1}, {1}), ElementsAre(50));
  EXPECT_THAT(Reduce("reduce_l2_norm", Row({256, 0}), {1}, {1}), ElementsAre(kInf));
}

}  // namespace
}  // namespace sim::test
