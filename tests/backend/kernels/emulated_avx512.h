#pragma once

// Included before the AVX-512 kernels to build them for an AVX2 machine. SIMDe supplies most
// intrinsics. The conversions that Debian's SIMDe lacks are two AVX2 ones side by side.
#include <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_INLINE
#include <simde/x86/avx512.h>

namespace anelmd::cpu::emulated {

template <typename Result, typename Half, typename Whole, typename Convert>
Result ByHalves(const Whole& whole, Convert convert) {
  Half in[2];
  __builtin_memcpy(in, &whole, sizeof whole);
  const decltype(convert(in[0])) out[2] = {convert(in[0]), convert(in[1])};
  Result result;
  __builtin_memcpy(&result, out, sizeof result);
  return result;
}

}  // namespace anelmd::cpu::emulated

#define ANELM_BY_HALVES(Result, Half, x, call) \
  ::anelmd::cpu::emulated::ByHalves<Result, Half>(x, [](Half half) { return call; })

// Emulated vectors fit no register.
#define ANELM_FINISH(sums) static_cast<void>(sums)

// SIMDe 0.7.4 gives this alias the masked form's arguments.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtepi8_epi32
#undef _mm512_cvtps_epi32
#undef _mm512_cvtepi32_ps
#define _mm512_cvtph_ps(x) ANELM_BY_HALVES(__m512, __m128i, x, _mm256_cvtph_ps(half))
#define _mm512_cvtps_ph(x, mode) ANELM_BY_HALVES(__m256i, __m256, x, _mm256_cvtps_ph(half, mode))
#define _mm512_cvtepu16_epi32(x) ANELM_BY_HALVES(__m512i, __m128i, x, _mm256_cvtepu16_epi32(half))
#define _mm512_cvtepi8_epi32(x) \
  ANELM_BY_HALVES(__m512i, long long, x, _mm256_cvtepi8_epi32(_mm_cvtsi64_si128(half)))
#define _mm512_cvtps_epi32(x) ANELM_BY_HALVES(__m512i, __m256, x, _mm256_cvtps_epi32(half))
#define _mm512_cvtepi32_ps(x) ANELM_BY_HALVES(__m512, __m256i, x, _mm256_cvtepi32_ps(half))
