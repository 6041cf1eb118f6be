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

ANELM_INLINE __m256i LoadQuants(const ActivationBlock& block) {
  return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(block.quants));
}

ANELM_INLINE int32_t SumOfUnsignedBytes(__m256i x) {
  const __m256i four = _mm256_sad_epu8(x, _mm256_setzero_si256());
  const __m128i two =
      _mm_add_epi64(_mm256_castsi256_si128(four), _mm256_extracti128_si256(four, 1));
  return _mm_cvtsi128_si32(_mm_add_epi64(two, _mm_unpackhi_epi64(two, two)));
}

// Without VNNI, x * w is computed as |x| * (w xor sign), because an xor needs none of the
// multipliers' ports. For a negative x that is short by |x|, which `first_sum` makes up. Two
// products of at most 127 * 128 never saturate 16 bits.
ANELM_INLINE void SplitSigns(ActivationBlock& block) {
  const __m256i signs = _mm256_cmpgt_epi8(_mm256_setzero_si256(), LoadQuants(block));
  const __m256i magnitudes = _mm256_abs_epi8(LoadQuants(block));
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(block.signs), signs);
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(block.magnitudes), magnitudes);
  block.first_sum = SumOfUnsignedBytes(_mm256_and_si256(magnitudes, signs));
}

}  // namespace anelmd::cpu::simd
