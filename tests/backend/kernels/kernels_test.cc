// Built for the host, for AVX-512 through SIMDe, and for NEON under qemu. So it needs nothing but
// GoogleTest.
#include "daemon/backend/cpu/kernels/kernels.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <random>
#include <vector>

#include "daemon/backend/cpu/kernels/panel_block.h"
#include "daemon/base/half.h"
#include "tests/backend/kernels/kernels_under_test.h"

namespace anelmd::cpu {
namespace {

template <typename T>
::testing::AssertionResult SameBits(const std::vector<T>& actual, const std::vector<T>& expected) {
  for (size_t i = 0; i < expected.size(); ++i) {
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the bits are the point.
    if (std::memcmp(&actual[i], &expected[i], sizeof(T)) != 0) {
      return ::testing::AssertionFailure() << "element " << i << " differs";
    }
  }
  return ::testing::AssertionSuccess();
}

// A float sum of n terms is off by at most n * 2^-24 of the terms' magnitudes.
double SumTolerance(int terms, double magnitudes) { return (terms + 1) * 0x1p-24 * magnitudes; }

class KernelsTest : public ::testing::TestWithParam<const Kernels*> {
 protected:
  std::vector<float> Normal(size_t count, float deviation = 1.0F) {
    std::normal_distribution<float> normal(0.0F, deviation);
    std::vector<float> values(count);
    for (float& value : values) value = normal(random_);
    return values;
  }

  std::vector<uint16_t> Halves(size_t count) {
    std::vector<uint16_t> halves;
    for (const float value : Normal(count)) halves.push_back(FloatToHalf(value));
    return halves;
  }

  // Runs a product on every count of rows and panels that picks another tile, and compares it
  // with `exact(row, column)`, which gives the sum and its terms' magnitudes.
  // `choose(kernels)` gives the function.
  template <typename Choose, typename Input, typename Weight, typename Exact>
  void CheckProducts(const Choose& choose, Product<Input, Weight> product, const Exact& exact) {
    constexpr bool kQuantized = std::is_same_v<Weight, uint8_t>;
    product.output_stride = kMostPanels * kLanes + 3;
    for (product.rows = 1; product.rows <= kMostRows; ++product.rows) {
      for (const int panels : {1, 2, 3, 10, 11, kMostPanels}) {
        if (kQuantized && panels % 2 != 0) continue;
        SCOPED_TRACE(::testing::Message() << product.rows << " rows, " << panels << " panels");
        product.panels = panels;
        std::vector<float> actual(kMostRows * product.output_stride, -7.0F);
        std::vector<float> twin = actual;
        product.output = actual.data();
        std::invoke(choose, kernels_)(product);
        product.output = twin.data();
        std::invoke(choose, kScalarKernels)(product);
        ASSERT_TRUE(SameBits(actual, twin));
        for (int column = 0; column < panels * kLanes; ++column) {
          const auto [sum, magnitudes] = exact(product.rows - 1, column);
          ASSERT_NEAR(actual[(product.rows - 1) * product.output_stride + column], sum,
                      SumTolerance((kQuantized ? 4 : 1) * product.depth + 1, magnitudes));
        }
      }
    }
  }

  void CheckFloatProducts(void (*Kernels::*multiply)(const FloatProduct&),
                          const std::vector<uint16_t>& weights, float (*widen)(uint16_t)) {
    constexpr size_t kStride = kDepth + 5;
    const std::vector<float> input = Normal(kMostRows * kStride);
    const FloatProduct product = {input.data(), kStride, 0, kDepth, weights.data()};
    CheckProducts(multiply, product, [&](int row, int column) {
      std::pair<double, double> result;
      for (int i = 0; i < kDepth; ++i) {
        const double term =
            double{input[row * kStride + i]} *
            widen(weights[(column / kLanes * kDepth + i) * kLanes + column % kLanes]);
        result = {result.first + term, result.second + std::abs(term)};
      }
      return result;
    });
  }

  void CheckAttention(int head_dim, const std::vector<KeyRange>& ranges);

  static constexpr int kMostRows = 13;
  static constexpr int kMostPanels = 18;
  static constexpr int kDepth = 37;

  const Kernels& kernels_ = *GetParam();
  std::mt19937 random_{7};
};

TEST_P(KernelsTest, QuantizingErrsByAtMostHalfAStep) {
  std::vector<float> x = Normal(6 * kBlock, 30.0F);
  std::fill_n(x.begin(), kBlock, 0.0F);
  std::fill_n(x.begin() + kBlock, kBlock, 1e-40F);
  for (int i = 0; i < kBlock; ++i) x[2 * kBlock + i] = i == 0 ? -127.0F : i - 15.5F;  // ties
  std::vector<ActivationBlock> actual(6);
  std::vector<ActivationBlock> twin(6);
  kernels_.quantize(x.data(), 6, actual.data());
  kScalarKernels.quantize(x.data(), 6, twin.data());
  for (size_t i = 0; i < x.size(); ++i) {
    const ActivationBlock& block = actual[i / kBlock];
    EXPECT_EQ(block.scale, twin[i / kBlock].scale);
    EXPECT_EQ(block.value_sum, twin[i / kBlock].value_sum);
    EXPECT_EQ(block.quants[i % kBlock], twin[i / kBlock].quants[i % kBlock]);
    EXPECT_NEAR(block.scale * block.quants[i % kBlock], x[i], 0.5001F * block.scale + 1e-30F);
  }
}

TEST_P(KernelsTest, QuantizedProductsAreExactWithinASpan) {
  for (int format = 0; format < kQuantFormats; ++format) {
    SCOPED_TRACE(::testing::Message() << "format " << format);
    const QuantLayout& layout = kQuantLayouts[format];
    const int runs = 2;
    const int blocks = runs * layout.run_blocks;
    std::vector<float> x = Normal(kMostRows * blocks * kBlock);
    std::vector<uint8_t> weights(kMostPanels * runs * layout.run_bytes);
    for (uint8_t& byte : weights) byte = random_();
    for (size_t run = 0; run < weights.size(); run += layout.run_bytes) {
      std::memcpy(&weights[run], Halves(2 * kLanes).data(), layout.head_bytes);
      // With the inputs below, the extremes, which would overflow a careless 16-bit sum.
      for (int plane = 0; plane < layout.bits; ++plane) {
        uint8_t* lanes = &weights[run + layout.head_bytes + plane * kPlaneBytes];
        for (const uint8_t extreme : {0xFF, 0x00, 0x7F, 0x80})
          lanes = std::fill_n(lanes, 4, extreme);
      }
    }
    for (int row = 0; row < kMostRows; ++row) {
      std::fill_n(&x[row * blocks * kBlock], kBlock, row % 2 == 0 ? 1.0F : -1.0F);
    }
    std::vector<ActivationBlock> input(kMostRows * blocks);
    kernels_.quantize(x.data(), kMostRows * blocks, input.data());

    const auto choose = [format](const Kernels& set) { return set.multiply_quantized[format]; };
    const QuantProduct product = {input.data(), static_cast<size_t>(blocks), 0, blocks,
                                  weights.data()};
    CheckProducts(choose, product, [&](int row, int column) {
      std::pair<double, double> result;
      for (int i = 0; i < blocks * kBlock; ++i) {
        const PanelBlock w(layout, &weights[column / kLanes * runs * layout.run_bytes], i / kBlock,
                           column % kLanes);
        const ActivationBlock& a = input[row * blocks + i / kBlock];
        const double value = double{a.scale} * a.quants[i % kBlock];
        const double scaled = double{w.Scale(i % kBlock / layout.span)} * w.Quant(i % kBlock);
        const double offset = w.Offset(i % kBlock / layout.span);
        result = {result.first + value * (scaled + offset),
                  result.second + std::abs(value * scaled) + std::abs(value * offset)};
      }
      return result;
    });
  }
}

TEST_P(KernelsTest, F16ProductsSumInOrder) {
  std::vector<uint16_t> weights = Halves(kMostPanels * kDepth * kLanes);
  weights[5] = 0x0001;  // the smallest subnormal
  CheckFloatProducts(&Kernels::multiply_f16, weights, HalfToFloat);
}

TEST_P(KernelsTest, Bf16ProductsSumInOrder) {
  std::vector<uint16_t> weights;
  for (const float value : Normal(kMostPanels * kDepth * kLanes)) {
    weights.push_back(std::bit_cast<uint32_t>(value) >> 16);
  }
  CheckFloatProducts(&Kernels::multiply_bf16, weights, Bf16ToFloat);
}

void KernelsTest::CheckAttention(int head_dim, const std::vector<KeyRange>& ranges) {
  const int rows = static_cast<int>(ranges.size());
  const int padded = (head_dim + kLanes - 1) / kLanes * kLanes;
  const std::vector<float> queries = Normal(rows * head_dim, 0.5F);
  const std::vector<uint16_t> keys = Halves(kAttentionKeys * head_dim);
  const std::vector<uint16_t> values = Halves(kAttentionKeys * padded);
  const auto run = [&](const Kernels& kernels) {
    std::pair result{std::vector<float>(rows * padded, -7.0F), std::vector<SoftmaxPart>(rows)};
    Attention attention = {queries.data(),      ranges.data(),       rows, head_dim, {}, {},
                           result.first.data(), result.second.data()};
    for (int page = 0; page < kAttentionKeys / kPageKeys; ++page) {
      attention.keys[page] = &keys[page * kPageKeys * head_dim];
      attention.values[page] = &values[page * kPageKeys * padded];
    }
    kernels.attend(attention);
    return result;
  };
  const auto [output, parts] = run(kernels_);
  const auto [twin_output, twin_parts] = run(kScalarKernels);
  ASSERT_TRUE(SameBits(output, twin_output));
  ASSERT_TRUE(SameBits(parts, twin_parts));

  const auto [first, last] = ranges.back();
  double total = 0;
  double weighted = 0;
  const int dimension = head_dim - 1;
  for (int key = first; key < last; ++key) {
    double score = 0;
    for (int i = 0; i < head_dim; ++i) {
      score += queries[(rows - 1) * head_dim + i] *
               HalfToFloat(keys[(key / kLanes * head_dim + i) * kLanes + key % kLanes]);
    }
    total += std::exp(score);
    const int panel = key / kPageKeys * (padded / kLanes) + dimension / kLanes;
    weighted +=
        std::exp(score) *
        HalfToFloat(values[(panel * kPageKeys + key % kPageKeys) * kLanes + dimension % kLanes]);
  }
  if (first < last) {
    // Scores of about 10 are good to some 1e-5, and so then are the weights.
    EXPECT_NEAR(output[(rows - 1) * padded + dimension] / parts.back().sum, weighted / total, 1e-4);
  } else {
    EXPECT_EQ(parts.back().sum, 0.0F);
  }
}

TEST_P(KernelsTest, AttentionSeesOnlyEachRowsRange) {
  for (const int head_dim : {10, 64, 112}) {
    for (int rows = 1; rows <= 7; ++rows) {
      SCOPED_TRACE(::testing::Message() << rows << " rows of " << head_dim);
      CheckAttention(head_dim, std::vector<KeyRange>(rows, {0, kAttentionKeys}));
      std::vector<KeyRange> ranges(rows);
      for (KeyRange& range : ranges) {
        const int first = static_cast<int>(random_() % kAttentionKeys);
        range = {first, std::min<int>(kAttentionKeys, first + random_() % 90)};
      }
      CheckAttention(head_dim, ranges);
    }
    CheckAttention(head_dim, {{3, 4}, {0, 0}});
    CheckAttention(head_dim, {{256, 256}});
  }
}

TEST_P(KernelsTest, SumsSquares) {
  const std::vector<float> x = Normal(9 * kLanes);
  double exact = 0;
  for (const double value : x) exact += value * value;
  const float sum = kernels_.sum_of_squares(x.data(), 9 * kLanes);
  EXPECT_EQ(sum, kScalarKernels.sum_of_squares(x.data(), 9 * kLanes));
  EXPECT_NEAR(sum, exact, SumTolerance(9 + 4, exact));
}

TEST_P(KernelsTest, SwigluIsGoodToAFewLastPlaces) {
  constexpr int kCount = 64 * kLanes;
  std::vector<float> gate = Normal(kCount, 8.0F);
  gate[0] = 0.0F;
  gate[1] = 1e4F;
  gate[2] = -1e4F;
  const std::vector<float> up = Normal(kCount);
  std::vector<float> actual(kCount);
  std::vector<float> twin(kCount);
  kernels_.swiglu(gate.data(), up.data(), kCount, actual.data());
  kScalarKernels.swiglu(gate.data(), up.data(), kCount, twin.data());
  EXPECT_TRUE(SameBits(actual, twin));
  for (int i = 0; i < kCount; ++i) {
    const double exact = gate[i] / (1 + std::exp(-double{gate[i]})) * up[i];
    EXPECT_NEAR(actual[i], exact, 6 * 0x1p-24 * std::abs(exact) + 1e-29);
  }
}

TEST_P(KernelsTest, HalvesAreAlwaysFinite) {
  std::vector<float> x = {1.0F, 2049.0F, 2051.0F, 0x1p-24F, 1e9F, -INFINITY, NAN, -0.0F};
  std::vector<uint16_t> expected = {0x3C00, 0x6800, 0x6802, 0x0001, 0x7BFF, 0xFBFF, 0xFBFF, 0x8000};
  for (const float value : Normal(3 * kLanes - x.size(), 100.0F)) {
    x.push_back(value);
    expected.push_back(FloatToHalf(value));
  }
  std::vector<uint16_t> actual(x.size());
  kernels_.to_half(x.data(), 3 * kLanes, actual.data());
  EXPECT_EQ(actual, expected);
}

INSTANTIATE_TEST_SUITE_P(Each, KernelsTest, ::testing::ValuesIn(KernelsUnderTest()),
                         [](const auto& kernels) {
                           std::string name = kernels.param->name;
                           std::erase(name, '-');
                           return name;
                         });

}  // namespace

void PrintTo(const Kernels* kernels, std::ostream* out) { *out << kernels->name; }

}  // namespace anelmd::cpu
