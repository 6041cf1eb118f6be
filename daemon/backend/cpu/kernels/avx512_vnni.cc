#include "daemon/backend/cpu/kernels/avx512_floats.h"

namespace anelmd::cpu {
namespace {

// VNNI multiplies unsigned by signed. Each weight is raised by 128, and a sum starts from the
// input's `offset`, which takes that away again.
struct Avx512Vnni : simd::Avx512Floats<Avx512Vnni> {
  static constexpr int kInt8Rows = 6;
  static constexpr int kInt8Vectors = 12;

  using Weights = __m512i;

  static ANELM_INLINE Weights LoadWeights(const int8_t* p) {
    return _mm512_xor_si512(_mm512_loadu_si512(p), _mm512_set1_epi8(-128));
  }
  static ANELM_INLINE Ints StartDot(const ActivationBlock& input) {
    return _mm512_set1_epi32(input.offset);
  }
  static ANELM_INLINE Ints Dot(Ints sums, Weights weights, const int8_t* quants) {
    return _mm512_dpbusd_epi32(sums, weights, _mm512_set1_epi32(simd::FourQuants(quants)));
  }
};

}  // namespace

const Kernels kAvx512VnniKernels = simd::MakeKernels<Avx512Vnni>("avx512-vnni");

}  // namespace anelmd::cpu
