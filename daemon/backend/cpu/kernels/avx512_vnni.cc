#include "daemon/backend/cpu/kernels/avx512_floats.h"

namespace anelmd::cpu {
namespace {

// Each int8 weight is raised by 128 to make it unsigned, and `first_sum` takes that away again.
struct Avx512Vnni : simd::Avx512Floats<Avx512Vnni> {
  static constexpr int kInt8Rows = 6;
  static constexpr int kInt8Vectors = 12;
  static constexpr bool kSumsPairs = false;

  using Weights = __m512i;

  static ANELM_INLINE Weights LoadWeights(const int8_t* p) {
    return _mm512_xor_si512(_mm512_loadu_si512(p), _mm512_set1_epi8(-128));
  }
  static ANELM_INLINE void PrepareDot(ActivationBlock& input) {
    input.first_sum = 128 * input.negated_sums[0];
  }
  static ANELM_INLINE Ints StartDot(const ActivationBlock& input) {
    return _mm512_set1_epi32(input.first_sum);
  }
  static ANELM_INLINE Ints Dot(Ints sums, Weights weights, const ActivationBlock& input,
                               int group) {
    const __m512i quants = _mm512_set1_epi32(simd::GroupOfFour(input.quants, group));
    return _mm512_dpbusd_epi32(sums, weights, quants);
  }
  static ANELM_INLINE Ints DotUnsigned(Ints sums, Weights weights, const ActivationBlock& input,
                                       int group) {
    return Dot(sums, weights, input, group);
  }
};

}  // namespace

const Kernels kAvx512VnniKernels = simd::MakeKernels<Avx512Vnni>("avx512-vnni");

}  // namespace anelmd::cpu
