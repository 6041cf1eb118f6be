// IEEE binary16, in portable code.
#pragma once

#include <bit>
#include <cstdint>

namespace sim {

using Half = uint16_t;

inline constexpr Half kHalfSign = 0x8000;
inline constexpr Half kHalfInfinity = 0x7C00;  // Also the mask of the exponent.

inline float FromHalf(Half half) {
  const uint32_t magnitude = half & 0x7FFFU;
  // The multiplication moves the exponent's bias from 15 to 127, subnormals included.
  const float scaled = std::bit_cast<float>(magnitude << 13) * 0x1p112F;
  const uint32_t special = magnitude >= kHalfInfinity ? 0x7F800000U : 0;
  return std::bit_cast<float>(std::bit_cast<uint32_t>(scaled) | special | (half & 0x8000U) << 16);
}

// Rounds to nearest, ties to even.
inline Half ToHalf(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = bits >> 16 & kHalfSign;
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  if (magnitude > 0x7F800000) return sign | 0x7E00;
  if (magnitude >= std::bit_cast<uint32_t>(65520.0F)) return sign | kHalfInfinity;
  if (magnitude < std::bit_cast<uint32_t>(0x1p-14F)) {
    // Floats just above one half are 2^-24 apart, as subnormal halves are.
    return sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7FF);
  }
  return sign | (magnitude - (112U << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
}

inline float RoundToHalf(float value) { return FromHalf(ToHalf(value)); }
inline bool IsFinite(Half half) { return (half & kHalfInfinity) != kHalfInfinity; }
inline Half FlushSubnormal(Half half) { return (half & kHalfInfinity) == 0 ? 0 : half; }

}  // namespace sim
