#include "daemon/backend/cpu/int4.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "daemon/base/half.h"

namespace anelmd::cpu {
namespace {

constexpr int kValues = QuantBlock::kValues;
using Floats = std::array<float, kValues>;

// Where on the scale of -8 to 7 the block's most extreme value is tried, as its distance from 0.
constexpr float kReaches[] = {8.0F, 7.0F, 7.33F, 7.67F, 8.33F, 8.67F, 9.0F};

Floats Round(const float* values, float scale) {
  constexpr float kRounder = 0x1.8p23F;  // adding it leaves no fraction
  const float inverse = scale == 0 ? 0 : 1 / scale;
  Floats quants;
  for (int i = 0; i < kValues; ++i) {
    quants[i] = std::min(std::max(values[i] * inverse, -8.0F), 7.0F) + kRounder - kRounder;
  }
  return quants;
}

// In lanes, so that the compiler may use vectors without changing the result.
float Dot(const float* a, const float* b) {
  std::array<float, 4> lanes{};
  for (int i = 0; i < kValues; i += 4) {
    for (int lane = 0; lane < 4; ++lane) lanes[lane] += a[i + lane] * b[i + lane];
  }
  return lanes[0] + lanes[1] + lanes[2] + lanes[3];
}

}  // namespace

std::optional<QuantBlock> QuantizeInt4(const float* values) {
  const float extreme = *std::max_element(
      values, values + kValues, [](float a, float b) { return std::abs(a) < std::abs(b); });
  if (std::abs(extreme) > 4 * kMaxHalf) return std::nullopt;
  QuantBlock block;
  if (std::abs(extreme) < 0x1p-26F) return block;
  float best_gain = 0;
  for (const float reach : kReaches) {
    // For given quants, least squares gives the best scale, and how much error it takes away.
    const Floats quants = Round(values, extreme / -reach);
    const float agreement = Dot(quants.data(), values);
    const float size = Dot(quants.data(), quants.data());
    const uint16_t half = FloatToHalf(agreement / size);
    const float scale = HalfToFloat(half);
    const float gain = scale * (2 * agreement - scale * size);
    if (gain > best_gain) {
      best_gain = gain;
      block.scale = half;
    }
  }
  const Floats quants = Round(values, HalfToFloat(block.scale));
  for (int i = 0; i < kValues; ++i) block.quants[i] = static_cast<int8_t>(quants[i]);
  return block;
}

}  // namespace anelmd::cpu
