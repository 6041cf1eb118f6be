#pragma once

#include "daemon/backend/cpu/kernels/simd_attention.h"
#include "daemon/backend/cpu/kernels/simd_quantized.h"
#include "daemon/backend/cpu/kernels/simd_rows.h"
#include "daemon/backend/cpu/kernels/simd_tiles.h"

namespace anelmd::cpu::simd {

template <typename S>
consteval Kernels MakeKernels(const char* name) {
  static_assert(kQuantFormats == 8);
  return {
      .name = name,
      .quantize = Quantize<S>,
      .multiply_quantized = {QuantKernel<S, 0>::Multiply, QuantKernel<S, 1>::Multiply,
                             QuantKernel<S, 2>::Multiply, QuantKernel<S, 3>::Multiply,
                             QuantKernel<S, 4>::Multiply, QuantKernel<S, 5>::Multiply,
                             QuantKernel<S, 6>::Multiply, QuantKernel<S, 7>::Multiply},
      .multiply_f16 = MultiplyFloat<S, FloatFormat::kF16>,
      .multiply_bf16 = MultiplyFloat<S, FloatFormat::kBf16>,
      .attend = Attend<S>,
      .sum_of_squares = SumOfSquares<S>,
      .swiglu = Swiglu<S>,
      .to_half = ToHalf<S>,
  };
}

}  // namespace anelmd::cpu::simd
