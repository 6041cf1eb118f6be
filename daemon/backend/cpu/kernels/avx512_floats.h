#pragma once

#include "daemon/backend/cpu/kernels/simd_kernels.h"
#include "daemon/backend/cpu/kernels/x86_lanes.h"

namespace anelmd::cpu::simd {

// All of AVX-512 but its integer products, which `Derived` adds. 16 lanes are one of 32 registers.
template <typename Derived>
struct Avx512Floats {
  static constexpr int kStreamLead = 2048;  // on Zen 5, 512 is up to a quarter slower
  static constexpr int32_t kSumBias = kFloatBias;
  static constexpr int kFloatRows = 6;
  static constexpr int kFloatVectors = 24;

  using Floats = __m512;
  using Ints = __m512i;
  using Weights = __m512i;

  static ANELM_INLINE Floats Splat(float x) { return _mm512_set1_ps(x); }
  static ANELM_INLINE Floats Load(const float* p) { return _mm512_loadu_ps(p); }
  static ANELM_INLINE void Store(float* p, Floats x) { _mm512_storeu_ps(p, x); }
  static ANELM_INLINE __m256i LoadSixteen(const uint16_t* p) {
    return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(p));
  }
  static ANELM_INLINE Floats LoadHalf(const uint16_t* p) { return _mm512_cvtph_ps(LoadSixteen(p)); }
  static ANELM_INLINE Floats LoadBf16(const uint16_t* p) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(LoadSixteen(p)), 16));
  }
  static ANELM_INLINE void StoreHalf(uint16_t* p, Floats x) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(p),
                        _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
  }
  static ANELM_INLINE void StoreInt8(int8_t* p, Ints x) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(p), _mm512_cvtsepi32_epi8(x));
  }

  static ANELM_INLINE Floats Add(Floats a, Floats b) { return _mm512_add_ps(a, b); }
  static ANELM_INLINE Floats Mul(Floats a, Floats b) { return _mm512_mul_ps(a, b); }
  static ANELM_INLINE Floats Div(Floats a, Floats b) { return _mm512_div_ps(a, b); }
  static ANELM_INLINE Floats Max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
  static ANELM_INLINE Floats Min(Floats a, Floats b) { return _mm512_min_ps(a, b); }
  static ANELM_INLINE Floats Fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
  static ANELM_INLINE Floats Abs(Floats x) { return _mm512_abs_ps(x); }
  static ANELM_INLINE Floats TimesPowerOfTwo(Floats x, Ints n) {
    return _mm512_castsi512_ps(_mm512_add_epi32(_mm512_castps_si512(x), _mm512_slli_epi32(n, 23)));
  }
  static ANELM_INLINE Ints ToInts(Floats x) { return _mm512_cvtps_epi32(x); }
  static ANELM_INLINE Floats ToFloats(Ints x) { return _mm512_cvtepi32_ps(x); }
  static ANELM_INLINE __m256 UpperEight(Floats x) {
    return _mm256_castsi256_ps(_mm512_extracti64x4_epi64(_mm512_castps_si512(x), 1));
  }
  static ANELM_INLINE float SumLanes(Floats x) {
    return SumOfEight(_mm256_add_ps(_mm512_castps512_ps256(x), UpperEight(x)));
  }
  static ANELM_INLINE float LargestLane(Floats x) {
    return LargestOfEight(_mm256_max_ps(_mm512_castps512_ps256(x), UpperEight(x)));
  }

  static ANELM_INLINE Floats LoadInt8(const uint8_t* p) {
    return ToFloats(_mm512_cvtepi8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(p))));
  }
  static ANELM_INLINE Ints SplatInt(int32_t x) { return _mm512_set1_epi32(x); }
  static ANELM_INLINE int32_t SumOfBytes(const int8_t* p) { return SumOfSixteen(p); }
  static ANELM_INLINE Floats Scaled(Ints sums, const ActivationBlock& input) {
    return Fma(_mm512_castsi512_ps(sums), Splat(input.scale), Splat(input.scaled_bias));
  }
  static ANELM_INLINE Weights LoadWeights(const uint8_t* p) { return _mm512_loadu_si512(p); }
  static ANELM_INLINE Weights Bits(const uint8_t* p, int shift, int mask) {
    if (mask == 0xFF) return LoadWeights(p);
    return _mm512_and_si512(_mm512_srli_epi32(_mm512_loadu_si512(p), shift),
                            _mm512_set1_epi8(static_cast<char>(mask)));
  }
  static ANELM_INLINE Ints Or(Ints a, Ints b) { return _mm512_or_si512(a, b); }

 private:
  friend Derived;
  Avx512Floats() = default;
};

}  // namespace anelmd::cpu::simd
