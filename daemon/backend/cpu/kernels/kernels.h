#pragma once

#include <cstddef>
#include <cstdint>

#include "daemon/backend/cpu/kernels/layouts.h"

// The CPU backend's arithmetic, once for each instruction set.
//
// Vector lanes run over outputs, never along a dot product, so each output is summed in one fixed
// order. Every set therefore gives the same bits as the scalar one, whatever rows, panels or
// threads a call is split over. Kernels allocate nothing, and weights and floats need no alignment.
namespace anelmd::cpu {

// Keys to a page of the KV cache, and to one call of `attend`.
inline constexpr int kPageKeys = 32;
inline constexpr int kAttentionKeys = 256;

// 32 inputs of one row: value = scale * quant.
struct alignas(64) ActivationBlock {
  int8_t quants[kBlock];  // -127 to 127
  float scale;
  float value_sum;  // the quants' sum times the scale, for weights with offsets

  // The rest is what an instruction set works out once for all the weights. A block is therefore
  // good only for the set that made it.
  float scaled_bias;          // minus the set's kSumBias, as a float, times the scale
  int32_t starts[kStarts];    // by layout and span: that bias, less the zero times the quants' sum
  int8_t magnitudes[kBlock];  // these two only on x86 without VNNI
  int8_t signs[kBlock];
};

// output[row][panel * 16 + lane] = input[row] . that lane's weights. Strides count elements.
template <typename Input, typename Weight>
struct Product {
  const Input* input;
  size_t input_stride;
  int rows;
  int depth;              // Inputs to a row
  const Weight* weights;  // panel after panel
  int panels;
  float* output;
  size_t output_stride;
};

// A panel is `depth` blocks, in whole runs of its QuantLayout, and `panels` is even. Sums of quants
// less their zero are exact within a span; then, in span order, total = fma(sum * input scale,
// scale * step, total), and if the layout has offsets, total = fma(offset * step, the span's value
// sum, total).
using QuantProduct = Product<ActivationBlock, uint8_t>;

// A panel is [depth][16] 16-bit floats. In order, total = fma(input, weight, total).
using FloatProduct = Product<float, uint16_t>;

// Keys [first, last) of a call of `attend`. It may be empty.
struct KeyRange {
  int first;
  int last;
};

// What merges one call's output with the next: the largest score, and the sum of the weights
// exp(score - max).
struct SoftmaxPart {
  float max;
  float sum;
};

// Attention of some queries over up to kAttentionKeys keys of one head, laid out as in KvLayout.
struct Attention {
  const float* queries;  // [rows][head_dim], already scaled
  const KeyRange* ranges;
  int rows;
  int head_dim;
  // By page. Those that any range touches, or that lie between two ranges, must be finite.
  const uint16_t* keys[kAttentionKeys / kPageKeys];
  const uint16_t* values[kAttentionKeys / kPageKeys];
  // [rows][head_dim rounded up to 16]: the weighted values, not yet divided by the sum. A row
  // with an empty range gets zeros.
  float* output;
  SoftmaxPart* parts;
  // The keys of the call that is likely to come next, by page. They are fetched, never read.
  const uint16_t* next_keys[kAttentionKeys / kPageKeys] = {};
};

struct Kernels {
  const char* name;

  // scale = max|x| / 127, cut to kScaleBits, and quants round to nearest, ties to even.
  void (*quantize)(const float* x, int blocks, ActivationBlock* out);

  void (*multiply_quantized[kQuantFormats])(const QuantProduct& product);  // by WeightFormat
  void (*multiply_f16)(const FloatProduct& product);
  void (*multiply_bf16)(const FloatProduct& product);
  void (*attend)(const Attention& attention);

  // In the rest, `count` is a multiple of 16.

  // Sums lane by lane, then the lanes pairwise.
  float (*sum_of_squares)(const float* x, int count);
  // out = silu(gate) * up
  void (*swiglu)(const float* gate, const float* up, int count, float* out);
  // To fp16, always finite: too large a value saturates, and NaN becomes the lowest.
  void (*to_half)(const float* x, int count, uint16_t* out);
};

// The plain twin that the others are tested against. It runs anywhere, slowly.
extern const Kernels kScalarKernels;

// Each is built only for its architecture, and runs only where dispatch.h offers it.
extern const Kernels kAvx2Kernels;
extern const Kernels kAvx512Kernels;
extern const Kernels kAvx512VnniKernels;
extern const Kernels kNeonDotKernels;

}  // namespace anelmd::cpu
