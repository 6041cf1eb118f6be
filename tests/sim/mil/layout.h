// Moving elements without changing them.
#pragma once

#include <vector>

#include "tests/sim/mil/mil.h"

namespace sim {

// A dense tensor that someone else owns.
struct View {
  const Half* data;
  Shape shape;
};

// Row-major strides of `shape` when it is broadcast to `rank` axes: 0 where it repeats.
Shape Strides(const Shape& shape, size_t rank);

// One loop of a walk over two tensors at once.
struct Loop {
  int64_t length = 1;
  int64_t a_stride = 0;
  int64_t b_stride = 0;
};

// The fewest loops, at least one, that walk `shape` in row-major order.
std::vector<Loop> PlanLoops(const Shape& shape, const Shape& a_strides, const Shape& b_strides);

// Calls visit(a_offset, b_offset) at each step of the nested loops.
template <typename Visit>
void Walk(std::span<const Loop> loops, const Visit& visit, int64_t a = 0, int64_t b = 0) {
  if (loops.empty()) return visit(a, b);
  for (int64_t i = 0; i < loops[0].length; ++i, a += loops[0].a_stride, b += loops[0].b_stride) {
    loops.size() == 1 ? visit(a, b) : Walk(loops.subspan(1), visit, a, b);
  }
}

void CopyStrided(const Shape& shape, const Half* from, const Shape& from_strides, Half* to,
                 const Shape& to_strides);

void Transpose(const View& x, const Shape& permutation, Half* out);
void Slice(const View& x, const Shape& begin, const Shape& size, Half* out);
void Concat(const std::vector<View>& parts, int64_t axis, const Shape& out_shape, Half* out);
void Tile(const View& x, const Shape& repeats, Half* out);
std::vector<Half> Broadcast(const View& x, const Shape& shape);

}  // namespace sim
