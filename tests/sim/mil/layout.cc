#include "tests/sim/mil/layout.h"

#include <algorithm>

#include "tests/sim/mil/kernels.h"

namespace sim {
namespace {

Shape DenseStrides(const Shape& shape) { return Strides(shape, shape.size()); }

}  // namespace

Shape Strides(const Shape& shape, size_t rank) {
  Shape strides(rank);
  int64_t stride = 1;
  for (size_t back = 1; back <= shape.size(); ++back) {
    const int64_t length = shape[shape.size() - back];
    if (length > 1) strides[rank - back] = stride;
    stride *= length;
  }
  return strides;
}

std::vector<Loop> PlanLoops(const Shape& shape, const Shape& a_strides, const Shape& b_strides) {
  std::vector<Loop> loops;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    Loop loop{shape[i], a_strides[i], b_strides[i]};
    if (!loops.empty() && loops.back().a_stride == loop.a_stride * loop.length &&
        loops.back().b_stride == loop.b_stride * loop.length) {
      loop.length *= loops.back().length;
      loops.pop_back();
    }
    loops.push_back(loop);
  }
  if (loops.empty()) loops.emplace_back();
  return loops;
}

void CopyStrided(const Shape& shape, const Half* from, const Shape& from_strides, Half* to,
                 const Shape& to_strides) {
  std::vector<Loop> loops = PlanLoops(shape, from_strides, to_strides);
  const Loop inner = loops.back();
  const auto dense =
      std::find_if(loops.begin(), loops.end(), [](const Loop& loop) { return loop.a_stride == 1; });
  if (inner.b_stride != 1 || dense == loops.end()) {
    Walk(loops, [&](int64_t a, int64_t b) { to[b] = from[a]; });
  } else if (inner.a_stride == 1) {
    loops.pop_back();
    Walk(loops, [&](int64_t a, int64_t b) { std::copy_n(from + a, inner.length, to + b); });
  } else {
    const Loop across = *dense;
    loops.erase(dense);
    loops.pop_back();
    Walk(loops, [&](int64_t a, int64_t b) {
      TransposeMatrix(from + a, inner.length, across.length, inner.a_stride, to + b,
                      across.b_stride);
    });
  }
}

void Transpose(const View& x, const Shape& permutation, Half* out) {
  const Shape x_strides = DenseStrides(x.shape);
  Shape shape;
  Shape strides;
  for (int64_t axis : permutation) {
    shape.push_back(x.shape[axis]);
    strides.push_back(x_strides[axis]);
  }
  CopyStrided(shape, x.data, strides, out, DenseStrides(shape));
}

void Slice(const View& x, const Shape& begin, const Shape& size, Half* out) {
  const Shape strides = DenseStrides(x.shape);
  const Half* first = x.data;
  for (size_t i = 0; i < begin.size(); ++i) first += begin[i] * strides[i];
  CopyStrided(size, first, strides, out, DenseStrides(size));
}

void Concat(const std::vector<View>& parts, int64_t axis, const Shape& out_shape, Half* out) {
  const Shape strides = DenseStrides(out_shape);
  for (const View& part : parts) {
    CopyStrided(part.shape, part.data, DenseStrides(part.shape), out, strides);
    out += part.shape[axis] * strides[axis];
  }
}

void Tile(const View& x, const Shape& repeats, Half* out) {
  Shape spread;
  Shape shape;
  for (size_t i = 0; i < repeats.size(); ++i) {
    spread.insert(spread.end(), {1, x.shape[i]});
    shape.insert(shape.end(), {repeats[i], x.shape[i]});
  }
  CopyStrided(shape, x.data, DenseStrides(spread), out, DenseStrides(shape));
}

std::vector<Half> Broadcast(const View& x, const Shape& shape) {
  std::vector<Half> out(ElementCount(shape));
  CopyStrided(shape, x.data, Strides(x.shape, shape.size()), out.data(), DenseStrides(shape));
  return out;
}

}  // namespace sim
