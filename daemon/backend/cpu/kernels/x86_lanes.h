#pragma once

#include <immintrin.h>

#include "daemon/backend/cpu/kernels/simd_tiles.h"

// What AVX2 and AVX-512 share.
namespace anelmd::cpu::simd {

// Left free, GCC starts every product of a tile before it ends one, and spills the sums.
#ifndef ANELM_FINISH
#define ANELM_FINISH(sums) asm volatile("" : "+v"(sums))
#endif

ANELM_INLINE float SumOfEight(__m256 x) {
  const __m128 four = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
  const __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
  return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

ANELM_INLINE float LargestOfEight(__m256 x) {
  const __m128 four = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
  const __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
  return _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)));
}

ANELM_INLINE int32_t GroupOfFour(const int8_t* bytes, int group) {
  int32_t four = 0;
  __builtin_memcpy(&four, bytes + 4 * group, sizeof four);
  return four;
}

// In the halves that were just stored, which a wider load would have to wait for.
ANELM_INLINE __m256i LoadQuants(const ActivationBlock& block) {
  const auto* halves = reinterpret_cast<const __m128i*>(block.quants);
  return _mm256_set_m128i(_mm_loadu_si128(halves + 1), _mm_loadu_si128(halves));
}

ANELM_INLINE int32_t SumOfHalves(__m128i x) {
  return _mm_cvtsi128_si32(_mm_add_epi64(x, _mm_unpackhi_epi64(x, x)));
}

ANELM_INLINE int32_t SumOfSixteen(const int8_t* bytes) {
  const __m128i raised =
      _mm_xor_si128(_mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes)), _mm_set1_epi8(-128));
  return SumOfHalves(_mm_sad_epu8(raised, _mm_setzero_si128())) - 16 * 128;
}

// The bits of the float 1.5 * 2^23. Adding a sum to them adds it to that float, so one fused
// multiply-add converts the sum and scales it, with the one rounding that the two steps would have.
inline constexpr int32_t kFloatBias = 0x4B400000;

// Without VNNI, x * w is computed as |x| * (w xor sign), because an xor needs none of the
// multipliers' ports, and can take the weights' zero away too. For a negative x that is short by
// |x|, which the sum's start makes up. Two products of at most 127 * 128 never saturate 16 bits.
ANELM_INLINE void SplitSigns(ActivationBlock& block) {
  const __m256i negative = _mm256_cmpgt_epi8(_mm256_setzero_si256(), LoadQuants(block));
  const __m256i magnitudes = _mm256_abs_epi8(LoadQuants(block));
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(block.signs),
                      _mm256_xor_si256(negative, _mm256_set1_epi8(-128)));
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(block.magnitudes), magnitudes);
  const __m256i four =
      _mm256_sad_epu8(_mm256_and_si256(magnitudes, negative), _mm256_setzero_si256());
  block.starts[kQuantLayouts[static_cast<int>(WeightFormat::kInt8)].first_start] =
      kFloatBias +
      SumOfHalves(_mm_add_epi64(_mm256_castsi256_si128(four), _mm256_extracti128_si256(four, 1)));
}

}  // namespace anelmd::cpu::simd
