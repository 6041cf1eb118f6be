// Values at run time, and the moves that several ops share.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tests/sim/mil/mil.h"

namespace sim::coreml {

// Dense and row-major. Elements of every type are held as floats, so integers are exact up to 2^24.
// Copies share their elements.
struct Tensor {
  static Tensor Zeros(Shape shape);

  [[nodiscard]] float* data() const { return elements->data(); }
  [[nodiscard]] int64_t size() const { return std::ssize(*elements); }
  [[nodiscard]] int64_t rank() const { return std::ssize(shape); }
  [[nodiscard]] Shape strides() const;

  [[nodiscard]] Tensor Clone() const;
  // The same elements. Throws std::invalid_argument if their number would change.
  [[nodiscard]] Tensor Reshaped(Shape new_shape) const;
  [[nodiscard]] Tensor Transposed(const Shape& permutation) const;
  [[nodiscard]] Tensor WithAxesSwapped(int64_t a, int64_t b) const;
  // `wider` comes from BroadcastShape().
  [[nodiscard]] Tensor Broadcast(const Shape& wider) const;

  Shape shape;
  std::shared_ptr<std::vector<float>> elements;
};

// A tensor seen as [outer, length, inner] around one axis.
struct Axis {
  Axis(const Shape& shape, int64_t axis);

  int64_t outer;
  int64_t length;
  int64_t inner;
};

// Throws std::invalid_argument if they do not broadcast.
Shape BroadcastShape(Shape a, Shape b);

void CopyElements(const Shape& shape, const float* from, const Shape& from_strides, float* to,
                  const Shape& to_strides);
Tensor Collect(const Shape& shape, const float* from, const Shape& from_strides);

std::string ShapeText(const Shape& shape);

}  // namespace sim::coreml
