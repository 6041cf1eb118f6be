#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <string_view>

#include "daemon/base/half.h"
#include "daemon/base/status.h"

namespace anelmd::ane {

// Some chips multiply by anything smaller as if it were zero.
inline constexpr float kMinNormalHalf = 0x1p-14F;

inline float RoundToHalf(float value) { return HalfToFloat(FloatToHalf(value)); }

// Magnitudes order as their bits do, and an integer maximum vectorises.
inline float LargestMagnitude(std::span<const float> values) {
  int32_t largest = 0;
  for (const float value : values) {
    largest = std::max(largest, std::bit_cast<int32_t>(value) & 0x7FFFFFFF);
  }
  return std::bit_cast<float>(largest);
}

inline absl::Status CheckFitsFp16(std::string_view tensor, float magnitude) {
  if (magnitude <= kMaxHalf) return absl::OkStatus();
  return Error(Reason::kModelUnsupported,
               "the tensor {} holds {}, which is beyond the Neural Engine's 16-bit floats; use the "
               "CPU backend for this model",
               tensor, magnitude);
}

}  // namespace anelmd::ane
