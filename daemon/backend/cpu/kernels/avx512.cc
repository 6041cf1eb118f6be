#include "daemon/backend/cpu/kernels/avx512_floats.h"

namespace anelmd::cpu {
namespace {

struct Avx512 : simd::Avx512Floats<Avx512> {
  static constexpr bool kSumsPairs = true;
  static constexpr int kByteRows = 6;
  static constexpr int kNarrowRows = 6;
  static constexpr int kQuantVectors = 12;

  static ANELM_INLINE void PrepareDot(ActivationBlock& input) { simd::SplitSigns(input); }
  static ANELM_INLINE Ints BytePairs(Weights weights, const ActivationBlock& input, int group) {
    const __m512i magnitudes = _mm512_set1_epi32(simd::GroupOfFour(input.magnitudes, group));
    const __m512i signs = _mm512_set1_epi32(simd::GroupOfFour(input.signs, group));
    return _mm512_maddubs_epi16(magnitudes, _mm512_xor_si512(weights, signs));
  }
  static ANELM_INLINE Ints Pairs(Weights weights, const ActivationBlock& input, int group) {
    return _mm512_maddubs_epi16(weights, _mm512_set1_epi32(simd::GroupOfFour(input.quants, group)));
  }
  static ANELM_INLINE Ints AddPairs(Ints a, Ints b) {
    Ints sums = _mm512_add_epi16(a, b);
    ANELM_FINISH(sums);
    return sums;
  }
  static ANELM_INLINE Ints AddWidened(Ints sums, Ints pairs) {
    sums = _mm512_add_epi32(sums, _mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
    ANELM_FINISH(sums);
    return sums;
  }
};

}  // namespace

const Kernels kAvx512Kernels = simd::MakeKernels<Avx512>("avx512");

}  // namespace anelmd::cpu
