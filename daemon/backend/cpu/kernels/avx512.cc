#include "daemon/backend/cpu/kernels/avx512_floats.h"

namespace anelmd::cpu {
namespace {

struct Avx512 : simd::Avx512Floats<Avx512> {
  static constexpr int kInt8Rows = 6;
  static constexpr int kInt8Vectors = 12;

  struct Weights {
    __m512i magnitudes;
    __mmask64 negative;
  };

  static ANELM_INLINE Weights LoadWeights(const int8_t* p) {
    const __m512i values = _mm512_loadu_si512(p);
    return {_mm512_abs_epi8(values), _mm512_movepi8_mask(values)};
  }
  static ANELM_INLINE Ints StartDot(const ActivationBlock& /*input*/) {
    return _mm512_setzero_si512();
  }
  // As with AVX2, the weight's sign moves to the input.
  static ANELM_INLINE Ints Dot(Ints sums, Weights weights, const int8_t* quants) {
    const __m512i x = _mm512_set1_epi32(simd::FourQuants(quants));
    const __m512i signed_x = _mm512_mask_sub_epi8(x, weights.negative, _mm512_setzero_si512(), x);
    const __m512i pairs = _mm512_maddubs_epi16(weights.magnitudes, signed_x);
    return _mm512_add_epi32(sums, _mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
  }
};

}  // namespace

const Kernels kAvx512Kernels = simd::MakeKernels<Avx512>("avx512");

}  // namespace anelmd::cpu
