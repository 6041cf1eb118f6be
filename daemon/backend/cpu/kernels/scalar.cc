#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "daemon/backend/cpu/kernels/constants.h"
#include "daemon/backend/cpu/kernels/kernels.h"
#include "daemon/backend/cpu/kernels/panel_block.h"
#include "daemon/base/half.h"

namespace anelmd::cpu {
namespace {

using Lanes = std::array<float, kLanes>;

float SumPairwise(Lanes lanes) {
  for (int width = kLanes / 2; width > 0; width /= 2) {
    for (int i = 0; i < width; ++i) lanes[i] += lanes[i + width];
  }
  return lanes[0];
}

// NaN gives `low`.
float Clamp(float x, float low, float high) { return x > low ? std::min(x, high) : low; }

float Exp(float x) {
  x = Clamp(x, kExpLowest, kExpHighest);
  const float n = std::nearbyint(x * kLog2E);
  const float r = std::fma(n, -kLn2Low, std::fma(n, -kLn2High, x));
  float p = 0.0F;
  for (const float term : kExpTerms) p = std::fma(p, r, term);
  return std::ldexp(p, static_cast<int>(n));
}

void Quantize(const float* x, int blocks, ActivationBlock* out) {
  for (int block = 0; block < blocks; ++block, x += kBlock, ++out) {
    float max = 0.0F;
    for (int i = 0; i < kBlock; ++i) max = std::max(max, std::abs(x[i]));
    const float inverse = max > kSmallestBlockMax ? 127.0F / max : 0.0F;
    out->scale = std::bit_cast<float>(std::bit_cast<uint32_t>(max / 127.0F) & kScaleBits);
    int32_t sum = 0;
    for (int i = 0; i < kBlock; ++i) {
      out->quants[i] = static_cast<int8_t>(std::lrint(x[i] * inverse));
      sum += out->quants[i];
    }
    out->value_sum = static_cast<float>(sum) * out->scale;
  }
}

float AddBlock(const QuantLayout& layout, const PanelBlock& weights, const ActivationBlock& input,
               float total) {
  for (int span = 0; span < layout.spans; ++span) {
    int32_t products = 0;
    int32_t inputs = 0;
    for (int i = span * layout.span; i < (span + 1) * layout.span; ++i) {
      products += input.quants[i] * weights.Quant(i);
      inputs += input.quants[i];
    }
    total = std::fma(static_cast<float>(products) * input.scale, weights.Scale(span), total);
    if (!layout.has_offsets) continue;
    total = std::fma(weights.Offset(span), static_cast<float>(inputs) * input.scale, total);
  }
  return total;
}

template <int kFormat>
void MultiplyQuantized(const QuantProduct& product) {
  const QuantLayout& layout = kQuantLayouts[kFormat];
  const size_t panel_bytes =
      static_cast<size_t>(product.depth / layout.run_blocks) * layout.run_bytes;
  for (int row = 0; row < product.rows; ++row) {
    const ActivationBlock* input = product.input + row * product.input_stride;
    for (int column = 0; column < product.panels * kLanes; ++column) {
      const uint8_t* panel = product.weights + column / kLanes * panel_bytes;
      float total = 0.0F;
      for (int block = 0; block < product.depth; ++block) {
        total = AddBlock(layout, {layout, panel, block, column % kLanes}, input[block], total);
      }
      product.output[row * product.output_stride + column] = total;
    }
  }
}

template <float (*Widen)(uint16_t)>
void MultiplyFloat(const FloatProduct& product) {
  for (int row = 0; row < product.rows; ++row) {
    const float* input = product.input + row * product.input_stride;
    for (int column = 0; column < product.panels * kLanes; ++column) {
      const uint16_t* panel =
          product.weights + static_cast<size_t>(column / kLanes) * product.depth * kLanes;
      float total = 0.0F;
      for (int i = 0; i < product.depth; ++i) {
        total = std::fma(input[i], Widen(panel[i * kLanes + column % kLanes]), total);
      }
      product.output[row * product.output_stride + column] = total;
    }
  }
}

void AttendRow(const Attention& attention, int row) {
  const int head_dim = attention.head_dim;
  const int padded = (head_dim + kLanes - 1) / kLanes * kLanes;
  const auto [first, last] = attention.ranges[row];
  std::array<float, kAttentionKeys> scores{};
  float max = kLowestScore;
  for (int key = first; key < last; ++key) {
    const int slot = key % kPageKeys;
    const uint16_t* panel = attention.keys[key / kPageKeys] + slot / kLanes * head_dim * kLanes;
    for (int i = 0; i < head_dim; ++i) {
      scores[key] = std::fma(attention.queries[row * head_dim + i],
                             HalfToFloat(panel[i * kLanes + slot % kLanes]), scores[key]);
    }
    max = std::max(max, scores[key]);
  }
  Lanes sums{};
  float* output = attention.output + row * padded;
  std::fill_n(output, padded, 0.0F);
  for (int key = first; key < last; ++key) {
    const float weight = Exp(scores[key] - max);
    sums[key % kLanes] += weight;
    const uint16_t* values = attention.values[key / kPageKeys] + key % kPageKeys * kLanes;
    for (int i = 0; i < padded; ++i) {
      const float value = HalfToFloat(values[i / kLanes * kPageKeys * kLanes + i % kLanes]);
      output[i] = std::fma(weight, value, output[i]);
    }
  }
  attention.parts[row] = {max, SumPairwise(sums)};
}

void Attend(const Attention& attention) {
  for (int row = 0; row < attention.rows; ++row) AttendRow(attention, row);
}

float SumOfSquares(const float* x, int count) {
  Lanes sums{};
  for (int i = 0; i < count; ++i) sums[i % kLanes] = std::fma(x[i], x[i], sums[i % kLanes]);
  return SumPairwise(sums);
}

void Swiglu(const float* gate, const float* up, int count, float* out) {
  for (int i = 0; i < count; ++i) out[i] = gate[i] / (1.0F + Exp(-gate[i])) * up[i];
}

void ToHalf(const float* x, int count, uint16_t* out) {
  for (int i = 0; i < count; ++i) out[i] = FloatToHalf(Clamp(x[i], -kLargestHalf, kLargestHalf));
}

}  // namespace

const Kernels kScalarKernels = {
    .name = "scalar",
    .quantize = Quantize,
    .multiply_quantized = {MultiplyQuantized<0>, MultiplyQuantized<1>, MultiplyQuantized<2>,
                           MultiplyQuantized<3>, MultiplyQuantized<4>, MultiplyQuantized<5>,
                           MultiplyQuantized<6>, MultiplyQuantized<7>},
    .multiply_f16 = MultiplyFloat<HalfToFloat>,
    .multiply_bf16 = MultiplyFloat<Bf16ToFloat>,
    .attend = Attend,
    .sum_of_squares = SumOfSquares,
    .swiglu = Swiglu,
    .to_half = ToHalf,
};

}  // namespace anelmd::cpu
