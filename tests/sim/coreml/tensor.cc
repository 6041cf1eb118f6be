#include "tests/sim/coreml/tensor.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "tests/sim/mil/layout.h"

namespace sim::coreml {

Tensor Tensor::Zeros(Shape shape) {
  auto elements = std::make_shared<std::vector<float>>(ElementCount(shape));
  return {std::move(shape), std::move(elements)};
}

Shape Tensor::strides() const { return Strides(shape, shape.size()); }

Tensor Tensor::Clone() const { return {shape, std::make_shared<std::vector<float>>(*elements)}; }

Tensor Tensor::Reshaped(Shape new_shape) const {
  if (ElementCount(new_shape) != size() ||
      std::ranges::any_of(new_shape, [](int64_t length) { return length < 0; })) {
    throw std::invalid_argument(ShapeText(shape) + " cannot become " + ShapeText(new_shape));
  }
  return {std::move(new_shape), elements};
}

Tensor Tensor::Transposed(const Shape& permutation) const {
  const Shape dense = strides();
  Shape new_shape;
  Shape steps;
  for (const int64_t axis : permutation) {
    new_shape.push_back(shape[axis]);
    steps.push_back(dense[axis]);
  }
  return Collect(new_shape, data(), steps);
}

Tensor Tensor::WithAxesSwapped(int64_t a, int64_t b) const {
  Shape order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[a], order[b]);
  return Transposed(order);
}

Tensor Tensor::Broadcast(const Shape& wider) const {
  if (ElementCount(wider) == size()) return {wider, elements};
  return Collect(wider, data(), Strides(shape, wider.size()));
}

Axis::Axis(const Shape& shape, int64_t axis)
    : outer(ElementCount({shape.begin(), shape.begin() + axis})),
      length(shape[axis]),
      inner(ElementCount({shape.begin() + axis + 1, shape.end()})) {}

Shape BroadcastShape(Shape a, Shape b) {
  if (a.size() < b.size()) a.swap(b);
  b.insert(b.begin(), a.size() - b.size(), 1);
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i] && a[i] != 1 && b[i] != 1) {
      throw std::invalid_argument(ShapeText(a) + " and " + ShapeText(b) + " do not broadcast");
    }
    if (a[i] == 1) a[i] = b[i];
  }
  return a;
}

void CopyElements(const Shape& shape, const float* from, const Shape& from_strides, float* to,
                  const Shape& to_strides) {
  std::vector<Loop> loops = PlanLoops(shape, from_strides, to_strides);
  const Loop inner = loops.back();
  loops.pop_back();
  Walk(loops, [&](int64_t a, int64_t b) {
    if (inner.a_stride == 1 && inner.b_stride == 1) {
      std::copy_n(from + a, inner.length, to + b);
      return;
    }
    for (int64_t i = 0; i < inner.length; ++i) {
      to[b + i * inner.b_stride] = from[a + i * inner.a_stride];
    }
  });
}

Tensor Collect(const Shape& shape, const float* from, const Shape& from_strides) {
  Tensor result = Tensor::Zeros(shape);
  CopyElements(shape, from, from_strides, result.data(), result.strides());
  return result;
}

std::string ShapeText(const Shape& shape) {
  std::string text = "[";
  for (size_t i = 0; i < shape.size(); ++i) text += (i ? ", " : "") + std::to_string(shape[i]);
  return text + "]";
}

}  // namespace sim::coreml
