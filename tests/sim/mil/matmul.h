// Matrix products with the engine's accumulator and its ceiling (rules 20, 21 and 23).
#pragma once

#include <vector>

#include "tests/sim/mil/layout.h"

namespace sim {

// The right operand of a product, cut into panels of columns.
struct PackedMatrix {
  // `y` is [depth, columns], or [columns, depth] if transposed. Reuses the memory that it has.
  void Pack(const Half* y, int64_t new_depth, int64_t new_columns, bool transposed,
            const Options& options);

  int64_t depth = 0;
  int64_t columns = 0;
  std::vector<Half> panels;
  std::vector<float> largest;  // The largest magnitude in each panel.
};

struct ConvGeometry {
  Shape strides;
  Shape dilations;
  Shape padding;
  int64_t groups = 1;
};

// Owns the scratch memory of products. `int8_weight` narrows the range of the activations.
class Multiplier {
 public:
  explicit Multiplier(const Options& options) : options_(options) {}

  // `x` is [rows, y.depth].
  void Multiply(const Half* x, int64_t rows, const PackedMatrix& y, bool int8_weight, Half* out);

  // Broadcasts over the leading axes. `x` is already [..., rows, depth].
  void Batched(const View& x, const View& y, bool transpose_y, bool int8_weight,
               const Shape& out_shape, Half* out);

  void Conv(const View& x, const View& weight, const ConvGeometry& geometry, bool int8_weight,
            const Shape& out_shape, Half* out);

 private:
  void MultiplyBlock(const Half* x, int64_t rows, const PackedMatrix& y, bool int8_weight);

  Options options_;
  PackedMatrix packed_;
  std::vector<float> x_;
  std::vector<float> sums_;
};

}  // namespace sim
