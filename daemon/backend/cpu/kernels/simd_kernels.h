#pragma once

#include "daemon/backend/cpu/kernels/simd_attention.h"
#include "daemon/backend/cpu/kernels/simd_narrow.h"
#include "daemon/backend/cpu/kernels/simd_rows.h"
#include "daemon/backend/cpu/kernels/simd_tiles.h"

namespace anelmd::cpu::simd {

template <typename S>
consteval Kernels MakeKernels(const char* name) {
  static_assert(kNarrowFormats == 7);
  return {
      .name = name,
      .quantize = Quantize<S>,
      .multiply_int8 = MultiplyInt8<S>,
      .multiply_narrow = {MultiplyNarrow<S, 0>, MultiplyNarrow<S, 1>, MultiplyNarrow<S, 2>,
                          MultiplyNarrow<S, 3>, MultiplyNarrow<S, 4>, MultiplyNarrow<S, 5>,
                          MultiplyNarrow<S, 6>},
      .multiply_f16 = MultiplyFloat<S, FloatFormat::kF16>,
      .multiply_bf16 = MultiplyFloat<S, FloatFormat::kBf16>,
      .attend = Attend<S>,
      .sum_of_squares = SumOfSquares<S>,
      .swiglu = Swiglu<S>,
      .to_half = ToHalf<S>,
  };
}

}  // namespace anelmd::cpu::simd
