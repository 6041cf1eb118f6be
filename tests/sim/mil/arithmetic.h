// Elementwise ops, reductions and softmax, with the engine's arithmetic (rules 20 and 22 to 24).
#pragma once

#include <cmath>
#include <string_view>

#include "tests/sim/mil/layout.h"

namespace sim {

// Past this, a last-axis slice and the activations of an int8 matmul overflow (rule 21).
inline constexpr float kNarrowRange = 4094;

inline bool FlushesSubnormals(const Options& options) { return options.chip == Chip::kM1; }

// On the engine, 0 x inf and inf - inf are 0.
inline float Product(float a, float b) {
  return (a == 0 && std::isinf(b)) || (b == 0 && std::isinf(a)) ? 0 : a * b;
}
inline float Sum(float a, float b) { return std::isinf(a) && a == -b ? 0 : a + b; }

// Adds in pairs and rounds each sum to fp16, which gives the published 5116 for 4096 and 1024 ones.
inline float SumOfLanes(const float (&lanes)[4]) {
  return RoundToHalf(
      Sum(RoundToHalf(Sum(lanes[0], lanes[1])), RoundToHalf(Sum(lanes[2], lanes[3]))));
}

// A bool is held as the half 0 or 1.
void Binary(std::string_view op, const View& x, const View& y, const Shape& shape,
            const Options& options, Half* out);

// `first` and `second` are the op's scalars: epsilon, or the bounds of clip.
void Unary(std::string_view op, const View& x, float first, float second, const Options& options,
           Half* out);

void Reduce(std::string_view op, const View& x, const Shape& axes, const Options& options,
            Half* out);
void Softmax(const View& x, int64_t axis, Half* out);

}  // namespace sim
