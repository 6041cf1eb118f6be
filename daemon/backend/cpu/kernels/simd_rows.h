#pragma once

#include "daemon/backend/cpu/kernels/constants.h"
#include "daemon/backend/cpu/kernels/simd_tiles.h"

// Kernels that run along one row. simd_tiles.h has the rules for `S`.
namespace anelmd::cpu::simd {

// S::Max(a, b) gives b when a is NaN, so this gives `low`.
template <typename S>
ANELM_INLINE typename S::Floats Clamp(typename S::Floats x, float low, float high) {
  return S::Min(S::Max(x, S::Splat(low)), S::Splat(high));
}

template <typename S>
ANELM_INLINE typename S::Floats Exp(typename S::Floats x) {
  x = Clamp<S>(x, kExpLowest, kExpHighest);
  const typename S::Ints power = S::ToInts(S::Mul(x, S::Splat(kLog2E)));
  const typename S::Floats n = S::ToFloats(power);
  const typename S::Floats r = S::Fma(n, S::Splat(-kLn2Low), S::Fma(n, S::Splat(-kLn2High), x));
  typename S::Floats p = S::Splat(kExpTerms[0]);
  ANELM_UNROLL for (size_t i = 1; i < sizeof kExpTerms / sizeof kExpTerms[0]; ++i) {
    p = S::Fma(p, r, S::Splat(kExpTerms[i]));
  }
  return S::TimesPowerOfTwo(p, power);
}

template <typename S>
void Quantize(const float* x, int blocks, ActivationBlock* out) {
  for (int block = 0; block < blocks; ++block, x += kBlock, ++out) {
    const typename S::Floats low = S::Load(x);
    const typename S::Floats high = S::Load(x + kLanes);
    const float max = S::LargestLane(S::Max(S::Abs(low), S::Abs(high)));
    const typename S::Floats inverse = S::Splat(max > kSmallestBlockMax ? 127.0F / max : 0.0F);
    const typename S::Ints first = S::ToInts(S::Mul(low, inverse));
    const typename S::Ints second = S::ToInts(S::Mul(high, inverse));
    S::StoreInt8(out->quants, first);
    S::StoreInt8(out->quants + kLanes, second);
    const float scale =
        __builtin_bit_cast(float, __builtin_bit_cast(uint32_t, max / 127.0F) & kScaleBits);
    const int32_t halves[2] = {S::SumOfBytes(out->quants), S::SumOfBytes(out->quants + kLanes)};
    const int32_t sum = halves[0] + halves[1];
    out->scale = scale;
    out->value_sum = static_cast<float>(sum) * scale;
    out->scaled_bias = -__builtin_bit_cast(float, S::kSumBias) * scale;
    ANELM_UNROLL for (const QuantLayout& layout : kQuantLayouts) {
      for (int span = 0; layout.zero != 0 && span < layout.spans; ++span) {
        out->starts[layout.first_start + span] =
            S::kSumBias - layout.zero * (layout.spans == 1 ? sum : halves[span]);
      }
    }
    S::PrepareDot(*out);
  }
}

template <typename S>
float SumOfSquares(const float* x, int count) {
  typename S::Floats sums = S::Splat(0.0F);
  for (int i = 0; i < count; i += kLanes) sums = S::Fma(S::Load(x + i), S::Load(x + i), sums);
  return S::SumLanes(sums);
}

template <typename S>
void Swiglu(const float* gate, const float* up, int count, float* out) {
  for (int i = 0; i < count; i += kLanes) {
    const typename S::Floats x = S::Load(gate + i);
    const typename S::Floats divisor = S::Add(S::Splat(1.0F), Exp<S>(S::Mul(x, S::Splat(-1.0F))));
    S::Store(out + i, S::Mul(S::Div(x, divisor), S::Load(up + i)));
  }
}

template <typename S>
void ToHalf(const float* x, int count, uint16_t* out) {
  for (int i = 0; i < count; i += kLanes) {
    S::StoreHalf(out + i, Clamp<S>(S::Load(x + i), -kLargestHalf, kLargestHalf));
  }
}

}  // namespace anelmd::cpu::simd
