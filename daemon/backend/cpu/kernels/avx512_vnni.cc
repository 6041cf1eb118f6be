#include "daemon/backend/cpu/kernels/avx512_floats.h"

namespace anelmd::cpu {
namespace {

struct Avx512Vnni : simd::Avx512Floats<Avx512Vnni> {
  static constexpr bool kSumsPairs = false;
  static constexpr int kByteRows = 8;
  static constexpr int kNarrowRows = 8;
  static constexpr int kQuantVectors = 16;

  static ANELM_INLINE void PrepareDot(ActivationBlock& /*input*/) {}
  static ANELM_INLINE Ints Dot(Ints sums, Weights weights, const ActivationBlock& input,
                               int group) {
    const __m512i quants = _mm512_set1_epi32(simd::GroupOfFour(input.quants, group));
    return _mm512_dpbusd_epi32(sums, weights, quants);
  }
};

}  // namespace

const Kernels kAvx512VnniKernels = simd::MakeKernels<Avx512Vnni>("avx512-vnni");

}  // namespace anelmd::cpu
