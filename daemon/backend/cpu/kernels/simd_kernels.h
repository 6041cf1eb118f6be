#pragma once

#include "daemon/backend/cpu/kernels/simd_attention.h"
#include "daemon/backend/cpu/kernels/simd_rows.h"
#include "daemon/backend/cpu/kernels/simd_tiles.h"

namespace anelmd::cpu::simd {

template <typename S>
consteval Kernels MakeKernels(const char* name) {
  return {
      .name = name,
      .quantize = Quantize<S>,
      .multiply_int8 = MultiplyInt8<S>,
      .multiply_f16 = MultiplyFloat<S, FloatFormat::kF16>,
      .multiply_bf16 = MultiplyFloat<S, FloatFormat::kBf16>,
      .attend = Attend<S>,
      .sum_of_squares = SumOfSquares<S>,
      .swiglu = Swiglu<S>,
      .to_half = ToHalf<S>,
  };
}

}  // namespace anelmd::cpu::simd
