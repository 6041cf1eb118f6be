#include "daemon/backend/cpu/kernels/simd_kernels.h"
#include "daemon/backend/cpu/kernels/x86_lanes.h"

namespace anelmd::cpu {
namespace {

// 16 lanes are two of the 16 registers.
struct Avx2 {
  static constexpr int kStreamLead = 384;  // on Zen 3, 1024 is an eighth slower
  static constexpr int kByteRows = 2;
  static constexpr int kNarrowRows = 6;
  static constexpr int kQuantVectors = 4;
  static constexpr int32_t kSumBias = simd::kFloatBias;
  static constexpr bool kSumsPairs = true;
  static constexpr int kFloatRows = 6;
  static constexpr int kFloatVectors = 6;

  struct Floats {
    __m256 low, high;
  };
  struct Ints {
    __m256i low, high;
  };
  using Weights = Ints;

  static ANELM_INLINE Floats Splat(float x) { return {_mm256_set1_ps(x), _mm256_set1_ps(x)}; }
  static ANELM_INLINE Floats Load(const float* p) {
    return {_mm256_loadu_ps(p), _mm256_loadu_ps(p + 8)};
  }
  static ANELM_INLINE void Store(float* p, Floats x) {
    _mm256_storeu_ps(p, x.low);
    _mm256_storeu_ps(p + 8, x.high);
  }
  static ANELM_INLINE __m128i LoadEight(const uint16_t* p) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(p));
  }
  static ANELM_INLINE Floats LoadHalf(const uint16_t* p) {
    return {_mm256_cvtph_ps(LoadEight(p)), _mm256_cvtph_ps(LoadEight(p + 8))};
  }
  static ANELM_INLINE __m256 WidenBf16(__m128i x) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(x), 16));
  }
  static ANELM_INLINE Floats LoadBf16(const uint16_t* p) {
    return {WidenBf16(LoadEight(p)), WidenBf16(LoadEight(p + 8))};
  }
  static ANELM_INLINE void StoreHalf(uint16_t* p, Floats x) {
    auto* out = reinterpret_cast<__m128i*>(p);
    _mm_storeu_si128(out, _mm256_cvtps_ph(x.low, _MM_FROUND_TO_NEAREST_INT));
    _mm_storeu_si128(out + 1, _mm256_cvtps_ph(x.high, _MM_FROUND_TO_NEAREST_INT));
  }
  static ANELM_INLINE void StoreInt8(int8_t* p, Ints x) {
    // Packing works within each half of a register, so the middle quarters change places.
    const __m256i words = _mm256_permute4x64_epi64(_mm256_packs_epi32(x.low, x.high), 0xD8);
    _mm_storeu_si128(
        reinterpret_cast<__m128i*>(p),
        _mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
  }

  static ANELM_INLINE Floats Add(Floats a, Floats b) {
    return {_mm256_add_ps(a.low, b.low), _mm256_add_ps(a.high, b.high)};
  }
  static ANELM_INLINE Floats Mul(Floats a, Floats b) {
    return {_mm256_mul_ps(a.low, b.low), _mm256_mul_ps(a.high, b.high)};
  }
  static ANELM_INLINE Floats Div(Floats a, Floats b) {
    return {_mm256_div_ps(a.low, b.low), _mm256_div_ps(a.high, b.high)};
  }
  static ANELM_INLINE Floats Max(Floats a, Floats b) {
    return {_mm256_max_ps(a.low, b.low), _mm256_max_ps(a.high, b.high)};
  }
  static ANELM_INLINE Floats Min(Floats a, Floats b) {
    return {_mm256_min_ps(a.low, b.low), _mm256_min_ps(a.high, b.high)};
  }
  static ANELM_INLINE Floats Fma(Floats a, Floats b, Floats c) {
    return {_mm256_fmadd_ps(a.low, b.low, c.low), _mm256_fmadd_ps(a.high, b.high, c.high)};
  }
  static ANELM_INLINE Floats Abs(Floats x) {
    const __m256 sign = _mm256_set1_ps(-0.0F);
    return {_mm256_andnot_ps(sign, x.low), _mm256_andnot_ps(sign, x.high)};
  }
  static ANELM_INLINE __m256 AddToExponent(__m256 x, __m256i n) {
    return _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(x), _mm256_slli_epi32(n, 23)));
  }
  static ANELM_INLINE Floats TimesPowerOfTwo(Floats x, Ints n) {
    return {AddToExponent(x.low, n.low), AddToExponent(x.high, n.high)};
  }
  static ANELM_INLINE Ints ToInts(Floats x) {
    return {_mm256_cvtps_epi32(x.low), _mm256_cvtps_epi32(x.high)};
  }
  static ANELM_INLINE Floats ToFloats(Ints x) {
    return {_mm256_cvtepi32_ps(x.low), _mm256_cvtepi32_ps(x.high)};
  }
  static ANELM_INLINE float SumLanes(Floats x) {
    return simd::SumOfEight(_mm256_add_ps(x.low, x.high));
  }
  static ANELM_INLINE float LargestLane(Floats x) {
    return simd::LargestOfEight(_mm256_max_ps(x.low, x.high));
  }

  static ANELM_INLINE Weights LoadWeights(const uint8_t* p) {
    const auto* in = reinterpret_cast<const __m256i*>(p);
    return {_mm256_loadu_si256(in), _mm256_loadu_si256(in + 1)};
  }
  static ANELM_INLINE int32_t SumOfBytes(const int8_t* p) { return simd::SumOfSixteen(p); }
  static ANELM_INLINE void PrepareDot(ActivationBlock& input) { simd::SplitSigns(input); }
  static ANELM_INLINE Floats Scaled(Ints sums, const ActivationBlock& input) {
    return Fma({_mm256_castsi256_ps(sums.low), _mm256_castsi256_ps(sums.high)}, Splat(input.scale),
               Splat(input.scaled_bias));
  }
  static ANELM_INLINE Floats LoadInt8(const uint8_t* p) {
    const auto* low = reinterpret_cast<const __m128i*>(p);
    const auto* high = reinterpret_cast<const __m128i*>(p + 8);
    return ToFloats(
        {_mm256_cvtepi8_epi32(_mm_loadl_epi64(low)), _mm256_cvtepi8_epi32(_mm_loadl_epi64(high))});
  }
  static ANELM_INLINE Ints SplatInt(int32_t x) {
    return {_mm256_set1_epi32(x), _mm256_set1_epi32(x)};
  }
  static ANELM_INLINE Weights Bits(const uint8_t* p, int shift, int mask) {
    const Weights plane = LoadWeights(p);
    if (mask == 0xFF) return plane;
    const __m256i masks = _mm256_set1_epi8(static_cast<char>(mask));
    return {_mm256_and_si256(_mm256_srli_epi16(plane.low, shift), masks),
            _mm256_and_si256(_mm256_srli_epi16(plane.high, shift), masks)};
  }
  static ANELM_INLINE Weights Or(Weights a, Weights b) {
    return {_mm256_or_si256(a.low, b.low), _mm256_or_si256(a.high, b.high)};
  }
  static ANELM_INLINE Ints Pairs(Weights weights, const ActivationBlock& input, int group) {
    const __m256i quants = _mm256_set1_epi32(simd::GroupOfFour(input.quants, group));
    return {_mm256_maddubs_epi16(weights.low, quants), _mm256_maddubs_epi16(weights.high, quants)};
  }
  static ANELM_INLINE Ints BytePairs(Weights weights, const ActivationBlock& input, int group) {
    const __m256i magnitudes = _mm256_set1_epi32(simd::GroupOfFour(input.magnitudes, group));
    const __m256i signs = _mm256_set1_epi32(simd::GroupOfFour(input.signs, group));
    return {_mm256_maddubs_epi16(magnitudes, _mm256_xor_si256(weights.low, signs)),
            _mm256_maddubs_epi16(magnitudes, _mm256_xor_si256(weights.high, signs))};
  }
  static ANELM_INLINE Ints AddPairs(Ints a, Ints b) {
    __m256i low = _mm256_add_epi16(a.low, b.low);
    ANELM_FINISH(low);
    __m256i high = _mm256_add_epi16(a.high, b.high);
    ANELM_FINISH(high);
    return {low, high};
  }
  static ANELM_INLINE Ints AddWidened(Ints sums, Ints pairs) {
    const __m256i ones = _mm256_set1_epi16(1);
    __m256i low = _mm256_add_epi32(sums.low, _mm256_madd_epi16(pairs.low, ones));
    ANELM_FINISH(low);
    __m256i high = _mm256_add_epi32(sums.high, _mm256_madd_epi16(pairs.high, ones));
    ANELM_FINISH(high);
    return {low, high};
  }
};

}  // namespace

const Kernels kAvx2Kernels = simd::MakeKernels<Avx2>("avx2");

}  // namespace anelmd::cpu
