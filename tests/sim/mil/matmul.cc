#include "tests/sim/mil/matmul.h"

#include <algorithm>
#include <cstring>

#include "tests/sim/mil/arithmetic.h"
#include "tests/sim/mil/kernels.h"

namespace sim {
namespace {

constexpr float kCeiling = 32760;  // The least that rounds to 32768.
// A bound below this proves that no partial sum reaches the ceiling, rounding errors included.
constexpr float kSafeBound = 32000;
constexpr int64_t kBlockRows = 64;

template <typename T>
void Grow(std::vector<T>& buffer, int64_t size) {
  if (std::ssize(buffer) < size) buffer.resize(size);
}

float SumOfMagnitudes(const float* x, int64_t count) {
  float lanes[8] = {};
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    for (int lane = 0; lane < 8; ++lane) lanes[lane] += std::abs(x[i + lane]);
  }
  float total = 0;
  for (; i < count; ++i) total += std::abs(x[i]);
  for (float lane : lanes) total += lane;
  return total;
}

// One row against one panel, watching every partial sum. A sum that overflows stays infinite.
void MultiplyWatched(const float* x, int64_t depth, const Half* panel, bool four_lanes,
                     int64_t columns, float* out) {
  float sums[kPanelWidth] = {};
  const int64_t group = four_lanes ? 4 : 1;
  for (int64_t k = 0; k < depth; k += group) {
    const int64_t used = std::min(group, depth - k);
    float y[4 * kPanelWidth];
    Widen(panel + k * kPanelWidth, used * kPanelWidth, y);
    for (int64_t c = 0; c < columns; ++c) {
      if (std::isinf(sums[c])) continue;
      float lanes[4] = {};
      for (int64_t i = 0; i < used; ++i) lanes[i] = Product(x[k + i], y[i * kPanelWidth + c]);
      const float sum = sums[c] + (four_lanes ? SumOfLanes(lanes) : lanes[0]);
      sums[c] = std::abs(sum) < kCeiling ? sum : sum < 0 ? -INFINITY : INFINITY;
    }
  }
  std::copy_n(sums, columns, out);
}

}  // namespace

void PackedMatrix::Pack(const Half* y, int64_t new_depth, int64_t new_columns, bool transposed,
                        const Options& options) {
  depth = new_depth;
  columns = new_columns;
  const int64_t panel_size = depth * kPanelWidth;
  largest.resize((columns + kPanelWidth - 1) / kPanelWidth);
  Grow(panels, std::ssize(largest) * panel_size);
  for (int64_t p = 0; p < std::ssize(largest); ++p) {
    Half* panel = &panels[p * panel_size];
    const int64_t first = p * kPanelWidth;
    const int64_t width = std::min(kPanelWidth, columns - first);
    if (width < kPanelWidth) std::fill_n(panel, panel_size, 0);
    if (transposed) {
      TransposeMatrix(y + first * depth, width, depth, depth, panel, kPanelWidth);
    } else {
      for (int64_t k = 0; k < depth; ++k) {
        const Half* from = y + k * columns + first;
        if (width == kPanelWidth) {
          std::memcpy(panel + k * kPanelWidth, from, kPanelWidth * sizeof(Half));
        } else {
          std::copy_n(from, width, panel + k * kPanelWidth);
        }
      }
    }
    if (FlushesSubnormals(options))
      std::transform(panel, panel + panel_size, panel, FlushSubnormal);
    largest[p] = FromHalf(MaxMagnitude(panel, panel_size));
  }
}

void Multiplier::MultiplyBlock(const Half* x, int64_t rows, const PackedMatrix& y,
                               bool int8_weight) {
  const int64_t depth = y.depth;
  Widen(x, rows * depth, x_.data(), FlushesSubnormals(options_));
  float largest_x = FromHalf(MaxMagnitude(x, rows * depth));
  if (int8_weight && !(largest_x <= kNarrowRange)) {
    for (float& value : std::span(x_.data(), rows * depth)) {
      if (std::abs(value) > kNarrowRange) value = std::copysign(INFINITY, value);
    }
    largest_x = INFINITY;
  }
  const bool four_lanes = options_.four_lane_rounding;
  float magnitudes[kBlockRows];
  bool have_magnitudes = false;
  // Last panel first: its unused columns spill into the next row, which is written afterwards.
  for (int64_t p = std::ssize(y.largest) - 1; p >= 0; --p) {
    const Half* panel = &y.panels[p * depth * kPanelWidth];
    float* sums = &sums_[p * kPanelWidth];
    if (!four_lanes) {
      MultiplyPanel(x_.data(), rows, depth, panel, sums, y.columns);
      if (largest_x * static_cast<float>(depth) * y.largest[p] < kSafeBound) continue;
    }
    for (int64_t r = 0; r < rows; ++r) {
      if (!have_magnitudes) magnitudes[r] = SumOfMagnitudes(&x_[r * depth], depth);
      if (!four_lanes && magnitudes[r] * y.largest[p] < kSafeBound) continue;
      MultiplyWatched(&x_[r * depth], depth, panel, four_lanes,
                      std::min(kPanelWidth, y.columns - p * kPanelWidth), sums + r * y.columns);
    }
    have_magnitudes = true;
  }
}

void Multiplier::Multiply(const Half* x, int64_t rows, const PackedMatrix& y, bool int8_weight,
                          Half* out) {
  Grow(x_, std::min(rows, kBlockRows) * y.depth);
  Grow(sums_, std::min(rows, kBlockRows) * y.columns + kPanelWidth);
  for (int64_t first = 0; first < rows; first += kBlockRows) {
    const int64_t count = std::min(kBlockRows, rows - first);
    MultiplyBlock(x + first * y.depth, count, y, int8_weight);
    Narrow(sums_.data(), count * y.columns, out + first * y.columns);
  }
}

void Multiplier::Batched(const View& x, const View& y, bool transpose_y, bool int8_weight,
                         const Shape& out_shape, Half* out) {
  const auto batch_of = [](const Shape& shape) { return Shape(shape.begin(), shape.end() - 2); };
  const Shape batch = batch_of(out_shape);
  const int64_t rows = out_shape[batch.size()];
  const int64_t columns = out_shape.back();
  const int64_t depth = x.shape.back();
  int64_t packed_index = -1;
  Walk(PlanLoops(batch, Strides(batch_of(x.shape), batch.size()),
                 Strides(batch_of(y.shape), batch.size())),
       [&](int64_t x_index, int64_t y_index) {
         if (std::exchange(packed_index, y_index) != y_index) {
           packed_.Pack(y.data + y_index * depth * columns, depth, columns, transpose_y, options_);
         }
         Multiply(x.data + x_index * rows * depth, rows, packed_, int8_weight, out);
         out += rows * columns;
       });
}

void Multiplier::Conv(const View& x, const View& weight, const ConvGeometry& geometry,
                      bool int8_weight, const Shape& out_shape, Half* out) {
  const int64_t height = x.shape[2];
  const int64_t width = x.shape[3];
  const int64_t taps = weight.shape[2] * weight.shape[3];
  const int64_t depth = weight.shape[1] * taps;
  const int64_t filters = weight.shape[0] / geometry.groups;
  const int64_t places = out_shape[2] * out_shape[3];
  std::vector<Half> patches(places * depth);
  std::vector<Half> products(places * filters);
  for (int64_t part = 0; part < x.shape[0] * geometry.groups; ++part) {
    const Half* image = x.data + part * weight.shape[1] * height * width;
    for (int64_t i = 0; i < places * depth; ++i) {
      const int64_t place = i / depth;
      const int64_t tap = i % taps;
      const int64_t row = place / out_shape[3] * geometry.strides[0] +
                          tap / weight.shape[3] * geometry.dilations[0] - geometry.padding[0];
      const int64_t column = place % out_shape[3] * geometry.strides[1] +
                             tap % weight.shape[3] * geometry.dilations[1] - geometry.padding[2];
      const bool inside = row >= 0 && row < height && column >= 0 && column < width;
      patches[i] = inside ? image[(i % depth / taps * height + row) * width + column] : 0;
    }
    packed_.Pack(weight.data + part % geometry.groups * filters * depth, depth, filters, true,
                 options_);
    Multiply(patches.data(), places, packed_, int8_weight, products.data());
    TransposeMatrix(products.data(), places, filters, filters, out + part * filters * places,
                    places);
  }
}

}  // namespace sim
