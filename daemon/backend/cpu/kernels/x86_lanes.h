#pragma once

#include <immintrin.h>

#include "daemon/backend/cpu/kernels/simd_tiles.h"

// What AVX2 and AVX-512 share: folding 8 lanes pairwise, and reading 4 quants as one lane.
namespace anelmd::cpu::simd {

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

ANELM_INLINE int32_t FourQuants(const int8_t* quants) {
  int32_t four = 0;
  __builtin_memcpy(&four, quants, sizeof four);
  return four;
}

}  // namespace anelmd::cpu::simd
