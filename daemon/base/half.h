#pragma once

#include <bit>
#include <cstdint>

// Portable conversions for the two 16-bit float formats, held as their bit patterns.
namespace anelmd {

inline constexpr float kMaxHalf = 65504.0F;

inline float Bf16ToFloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline float HalfToFloat(uint16_t bits) {
  const uint32_t sign = uint32_t{bits & 0x8000U} << 16;
  const uint32_t rest = uint32_t{bits & 0x7FFFU} << 13;
  if ((bits & 0x7C00U) == 0x7C00U) return std::bit_cast<float>(sign | rest | 0x7F800000U);
  // Scaling moves the exponent bias from 15 to 127, and is exact for subnormals too.
  const float magnitude = std::bit_cast<float>(rest) * 0x1p112F;
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(magnitude));
}

// Rounds to nearest, ties to even, as F16C and NEON do. Too large a value becomes infinity.
inline uint16_t FloatToHalf(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (bits >> 16) & 0x8000U;
  const uint32_t magnitude = bits & 0x7FFFFFFFU;
  uint32_t rest = 0;
  if (magnitude > 0x7F800000U) {
    rest = 0x7E00U;
  } else if (magnitude >= 0x47800000U) {
    rest = 0x7C00U;
  } else if (magnitude < 0x38800000U) {
    // A subnormal half counts units of 2^-24, which is the last place of a float near 0.5.
    rest = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000U;
  } else {
    const uint32_t rebiased = magnitude - (112U << 23);
    rest = (rebiased + 0xFFFU + ((rebiased >> 13) & 1U)) >> 13;
  }
  return static_cast<uint16_t>(sign | rest);
}

}  // namespace anelmd
