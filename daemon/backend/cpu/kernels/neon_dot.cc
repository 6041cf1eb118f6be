#include <arm_neon.h>

#include "daemon/backend/cpu/kernels/simd_kernels.h"

namespace anelmd::cpu {
namespace {

// 16 lanes are four of the 32 registers.
struct NeonDot {
  static constexpr int kStreamLead = 1024;
  static constexpr int kByteRows = 4;
  static constexpr int kNarrowRows = 4;
  static constexpr int kQuantVectors = 4;
  static constexpr int32_t kSumBias = 0;
  static constexpr bool kSumsPairs = false;
  static constexpr int kFloatRows = 5;
  static constexpr int kFloatVectors = 5;

  struct Floats {
    float32x4_t a, b, c, d;
  };
  struct Ints {
    int32x4_t a, b, c, d;
  };
  struct Weights {
    int8x16_t a, b, c, d;
  };

// Applies an intrinsic to each quarter of its operands.
#define ANELM_MAP1(f, x) {f((x).a), f((x).b), f((x).c), f((x).d)}
#define ANELM_MAP2(f, x, y) {f((x).a, (y).a), f((x).b, (y).b), f((x).c, (y).c), f((x).d, (y).d)}

  static ANELM_INLINE Floats Splat(float x) {
    const float32x4_t all = vdupq_n_f32(x);
    return {all, all, all, all};
  }
  static ANELM_INLINE Floats Load(const float* p) {
    return {vld1q_f32(p), vld1q_f32(p + 4), vld1q_f32(p + 8), vld1q_f32(p + 12)};
  }
  static ANELM_INLINE void Store(float* p, Floats x) {
    vst1q_f32(p, x.a);
    vst1q_f32(p + 4, x.b);
    vst1q_f32(p + 8, x.c);
    vst1q_f32(p + 12, x.d);
  }
  static ANELM_INLINE Floats LoadHalf(const uint16_t* p) {
    const float16x8_t low = vreinterpretq_f16_u16(vld1q_u16(p));
    const float16x8_t high = vreinterpretq_f16_u16(vld1q_u16(p + 8));
    return {vcvt_f32_f16(vget_low_f16(low)), vcvt_high_f32_f16(low),
            vcvt_f32_f16(vget_low_f16(high)), vcvt_high_f32_f16(high)};
  }
  static ANELM_INLINE Floats LoadBf16(const uint16_t* p) {
    const uint16x8_t low = vld1q_u16(p);
    const uint16x8_t high = vld1q_u16(p + 8);
    return {vreinterpretq_f32_u32(vshll_n_u16(vget_low_u16(low), 16)),
            vreinterpretq_f32_u32(vshll_high_n_u16(low, 16)),
            vreinterpretq_f32_u32(vshll_n_u16(vget_low_u16(high), 16)),
            vreinterpretq_f32_u32(vshll_high_n_u16(high, 16))};
  }
  static ANELM_INLINE void StoreHalf(uint16_t* p, Floats x) {
    vst1q_u16(p, vreinterpretq_u16_f16(vcvt_high_f16_f32(vcvt_f16_f32(x.a), x.b)));
    vst1q_u16(p + 8, vreinterpretq_u16_f16(vcvt_high_f16_f32(vcvt_f16_f32(x.c), x.d)));
  }
  static ANELM_INLINE void StoreInt8(int8_t* p, Ints x) {
    const int16x8_t low = vqmovn_high_s32(vqmovn_s32(x.a), x.b);
    const int16x8_t high = vqmovn_high_s32(vqmovn_s32(x.c), x.d);
    vst1q_s8(p, vqmovn_high_s16(vqmovn_s16(low), high));
  }

  static ANELM_INLINE Floats Add(Floats x, Floats y) { return ANELM_MAP2(vaddq_f32, x, y); }
  static ANELM_INLINE Floats Mul(Floats x, Floats y) { return ANELM_MAP2(vmulq_f32, x, y); }
  static ANELM_INLINE Floats Div(Floats x, Floats y) { return ANELM_MAP2(vdivq_f32, x, y); }
  static ANELM_INLINE Floats Max(Floats x, Floats y) { return ANELM_MAP2(vmaxnmq_f32, x, y); }
  static ANELM_INLINE Floats Min(Floats x, Floats y) { return ANELM_MAP2(vminnmq_f32, x, y); }
  static ANELM_INLINE Floats Fma(Floats x, Floats y, Floats z) {
    return {vfmaq_f32(z.a, y.a, x.a), vfmaq_f32(z.b, y.b, x.b), vfmaq_f32(z.c, y.c, x.c),
            vfmaq_f32(z.d, y.d, x.d)};
  }
  static ANELM_INLINE Floats Abs(Floats x) { return ANELM_MAP1(vabsq_f32, x); }
  static ANELM_INLINE float32x4_t AddToExponent(float32x4_t x, int32x4_t n) {
    return vreinterpretq_f32_s32(vaddq_s32(vreinterpretq_s32_f32(x), vshlq_n_s32(n, 23)));
  }
  static ANELM_INLINE Floats TimesPowerOfTwo(Floats x, Ints n) {
    return ANELM_MAP2(AddToExponent, x, n);
  }
  static ANELM_INLINE Ints ToInts(Floats x) { return ANELM_MAP1(vcvtnq_s32_f32, x); }
  static ANELM_INLINE Floats ToFloats(Ints x) { return ANELM_MAP1(vcvtq_f32_s32, x); }
  static ANELM_INLINE float SumLanes(Floats x) {
    const float32x4_t four = vaddq_f32(vaddq_f32(x.a, x.c), vaddq_f32(x.b, x.d));
    return vpadds_f32(vadd_f32(vget_low_f32(four), vget_high_f32(four)));
  }
  static ANELM_INLINE float LargestLane(Floats x) {
    return vmaxnmvq_f32(vmaxnmq_f32(vmaxnmq_f32(x.a, x.b), vmaxnmq_f32(x.c, x.d)));
  }

  static ANELM_INLINE int32_t SumOfBytes(const int8_t* p) { return vaddlvq_s8(vld1q_s8(p)); }
  static ANELM_INLINE void PrepareDot(ActivationBlock& /*input*/) {}
  static ANELM_INLINE Floats Scaled(Ints sums, const ActivationBlock& input) {
    return Mul(ToFloats(sums), Splat(input.scale));
  }
  static ANELM_INLINE Floats LoadInt8(const uint8_t* p) {
    const int8x16_t bytes = vreinterpretq_s8_u8(vld1q_u8(p));
    const int16x8_t low = vmovl_s8(vget_low_s8(bytes));
    const int16x8_t high = vmovl_high_s8(bytes);
    return ToFloats({vmovl_s16(vget_low_s16(low)), vmovl_high_s16(low),
                     vmovl_s16(vget_low_s16(high)), vmovl_high_s16(high)});
  }
  static ANELM_INLINE Ints SplatInt(int32_t x) {
    const int32x4_t all = vdupq_n_s32(x);
    return {all, all, all, all};
  }
  static ANELM_INLINE int8x16_t QuarterBits(const uint8_t* p, int shift, int mask) {
    const uint8x16_t shifted = vld1q_u8(p) >> static_cast<uint8_t>(shift);
    const bool whole = mask == 0xFF >> shift;
    return vreinterpretq_s8_u8(whole ? shifted : vandq_u8(shifted, vdupq_n_u8(mask)));
  }
  static ANELM_INLINE Weights Bits(const uint8_t* p, int shift, int mask) {
    return {QuarterBits(p, shift, mask), QuarterBits(p + 16, shift, mask),
            QuarterBits(p + 32, shift, mask), QuarterBits(p + 48, shift, mask)};
  }
  static ANELM_INLINE Weights Or(Weights x, Weights y) { return ANELM_MAP2(vorrq_s8, x, y); }
  template <int kLane>
  static ANELM_INLINE Ints DotLane(Ints sums, Weights weights, int8x16_t x) {
    return {
        vdotq_laneq_s32(sums.a, weights.a, x, kLane), vdotq_laneq_s32(sums.b, weights.b, x, kLane),
        vdotq_laneq_s32(sums.c, weights.c, x, kLane), vdotq_laneq_s32(sums.d, weights.d, x, kLane)};
  }
  // Quants are signed, or too small to differ. Once unrolled, four groups share one load.
  static ANELM_INLINE Ints Dot(Ints sums, Weights weights, const ActivationBlock& input,
                               int group) {
    const int8x16_t x = vld1q_s8(input.quants + group / 4 * 16);
    if (group % 4 == 0) return DotLane<0>(sums, weights, x);
    if (group % 4 == 1) return DotLane<1>(sums, weights, x);
    return group % 4 == 2 ? DotLane<2>(sums, weights, x) : DotLane<3>(sums, weights, x);
  }
};

}  // namespace

const Kernels kNeonDotKernels = simd::MakeKernels<NeonDot>("neon-dot");

}  // namespace anelmd::cpu
