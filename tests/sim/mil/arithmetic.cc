#include "tests/sim/mil/arithmetic.h"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "tests/sim/mil/kernels.h"

namespace sim {
namespace {

using Combine = void (*)(float* a, const float* b, int64_t count);

template <auto kFunction>
void Each(float* a, const float* b, int64_t count) {
  for (int64_t i = 0; i < count; ++i) a[i] = kFunction(a[i], b[i]);
}

float Plus(float a, float b) { return a + b; }
float Minus(float a, float b) { return a - b; }
float Times(float a, float b) { return a * b; }
float Over(float a, float b) { return a / b; }
float Difference(float a, float b) { return Sum(a, -b); }
float Larger(float a, float b) { return std::isnan(a) || a > b ? a : b; }
float Smaller(float a, float b) { return std::isnan(a) || a < b ? a : b; }
float Power(float a, float b) { return std::pow(a, b); }
float Less(float a, float b) { return a < b ? 1 : 0; }
float Greater(float a, float b) { return a > b ? 1 : 0; }

struct BinaryOp {
  std::string_view name;
  Combine plain;
  Combine with_infinities;  // Null where IEEE arithmetic is the engine's.
};

constexpr BinaryOp kBinaryOps[] = {{"add", Each<Plus>, Each<Sum>},
                                   {"sub", Each<Minus>, Each<Difference>},
                                   {"mul", Each<Times>, Each<Product>},
                                   {"real_div", Each<Over>},
                                   {"maximum", Each<Larger>},
                                   {"minimum", Each<Smaller>},
                                   {"pow", Each<Power>},
                                   {"less", Each<Less>},
                                   {"greater", Each<Greater>}};

void Combined(Combine combine, const View& x, const View& y, const Shape& shape, bool flush,
              Half* out) {
  constexpr int64_t kChunk = 1024;
  float a[kChunk];
  float b[kChunk];
  int64_t filled = 0;
  const auto emit = [&] {
    combine(a, b, filled);
    Narrow(a, filled, out);
    out += std::exchange(filled, 0);
  };
  const auto load = [&](const Half* from, int64_t stride, int64_t count, float* to) {
    if (stride != 0) return Widen(from, count, to, flush);
    std::fill_n(to, count, FromHalf(flush ? FlushSubnormal(*from) : *from));
  };
  std::vector<Loop> loops =
      PlanLoops(shape, Strides(x.shape, shape.size()), Strides(y.shape, shape.size()));
  const Loop inner = loops.back();
  loops.pop_back();
  Walk(loops, [&](int64_t x_at, int64_t y_at) {
    for (int64_t done = 0; done < inner.length; done += kChunk) {
      const int64_t count = std::min(kChunk, inner.length - done);
      if (filled + count > kChunk) emit();
      load(x.data + x_at + done * inner.a_stride, inner.a_stride, count, a + filled);
      load(y.data + y_at + done * inner.b_stride, inner.b_stride, count, b + filled);
      filled += count;
    }
  });
  emit();
}

float Sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
float Tanh(float x) { return std::tanh(x); }

// Joins knots `step` apart with straight lines, as far as `reach` on either side of 0.
float Interpolated(float (*function)(float), float x, float step, float reach) {
  if (!(std::abs(x) < reach)) return function(x);
  const float left = std::floor(x / step) * step;
  return std::lerp(function(left), function(left + step), (x - left) / step);
}

// The real knots are unpublished. These 33 (for tanh, on each side) give errors of the published
// size: 0.003 for sigmoid, 0.0015 for tanh, and silu(0) = -0.001259.
float TableSigmoid(float x) { return Interpolated(Sigmoid, x, 0.5F, 8); }
float TableTanh(float x) { return Interpolated(Tanh, x, 0.125F, 4); }
float TableSilu(float x) { return Product(x, TableSigmoid(x)) - 0.001259F * std::exp(-x * x); }

template <auto kFunction>
void LookUp(const Half* x, int64_t count, Half* out) {
  static const std::vector<Half> results = [] {
    std::vector<Half> all(1 << 16);
    for (size_t bits = 0; bits < all.size(); ++bits) all[bits] = ToHalf(kFunction(FromHalf(bits)));
    return all;
  }();
  for (int64_t i = 0; i < count; ++i) out[i] = results[x[i]];
}

float Total(const std::vector<float>& terms, bool four_lanes) {
  float total = 0;
  if (!four_lanes) return std::accumulate(terms.begin(), terms.end(), total, Sum);
  for (size_t i = 0; i < terms.size(); i += 4) {
    float lanes[4] = {};
    std::copy_n(&terms[i], std::min<size_t>(4, terms.size() - i), lanes);
    total = Sum(total, SumOfLanes(lanes));
  }
  return total;
}

void SoftmaxRow(std::vector<float>& row) {
  constexpr float kUnderflow = -104;  // Below it, exp gives 0 in fp32.
  float largest = -INFINITY;
  for (float x : row) largest = x > largest ? x : largest;
  float total = 0;
  for (float& x : row) {
    const float gap = x == largest ? 0 : x - largest;
    x = gap < kUnderflow ? 0 : std::exp(gap);
    total += x;
  }
  for (float& x : row) x /= total;
}

}  // namespace

void Binary(std::string_view op, const View& x, const View& y, const Shape& shape,
            const Options& options, Half* out) {
  const BinaryOp& found = *std::find_if(std::begin(kBinaryOps), std::end(kBinaryOps),
                                        [&](const BinaryOp& each) { return each.name == op; });
  const bool flush = op == "mul" && FlushesSubnormals(options);
  Combined(found.plain, x, y, shape, flush, out);
  if (found.with_infinities && !IsFinite(MaxMagnitude(out, ElementCount(shape)))) {
    Combined(found.with_infinities, x, y, shape, flush, out);
  }
}

void Unary(std::string_view op, const View& x, float first, float second, const Options& options,
           Half* out) {
  const int64_t count = ElementCount(x.shape);
  if (!options.exact_activations) {
    if (op == "silu") return LookUp<TableSilu>(x.data, count, out);
    if (op == "sigmoid") return LookUp<TableSigmoid>(x.data, count, out);
    if (op == "tanh") return LookUp<TableTanh>(x.data, count, out);
  }
  using Function = float (*)(float x, float first, float second);
  static constexpr std::pair<std::string_view, Function> kFunctions[] = {
      {"silu", [](float v, float, float) { return Product(v, Sigmoid(v)); }},
      {"sigmoid", [](float v, float, float) { return Sigmoid(v); }},
      {"tanh", [](float v, float, float) { return std::tanh(v); }},
      {"exp", [](float v, float, float) { return std::exp(v); }},
      {"sqrt", [](float v, float, float) { return std::sqrt(v); }},
      {"abs", [](float v, float, float) { return std::abs(v); }},
      {"sin", [](float v, float, float) { return std::sin(v); }},
      {"cos", [](float v, float, float) { return std::cos(v); }},
      {"rsqrt", [](float v, float epsilon, float) { return 1 / std::sqrt(v + epsilon); }},
      {"log", [](float v, float epsilon, float) { return std::log(v + epsilon); }},
      {"inverse", [](float v, float epsilon, float) { return 1 / (v + epsilon); }},
      {"clip", [](float v, float low, float high) { return Smaller(Larger(v, low), high); }},
      {"gelu", [](float v, float,
                  float) { return Product(v, std::erfc(-v / std::numbers::sqrt2_v<float>) / 2); }},
  };
  const Function function =
      std::find_if(std::begin(kFunctions), std::end(kFunctions), [&](const auto& each) {
        return each.first == op;
      })->second;
  for (int64_t i = 0; i < count; ++i) out[i] = ToHalf(function(FromHalf(x.data[i]), first, second));
}

void Reduce(std::string_view op, const View& x, const Shape& axes, const Options& options,
            Half* out) {
  Shape order;
  int64_t length = 1;
  for (int64_t axis = 0; axis < std::ssize(x.shape); ++axis) {
    if (std::find(axes.begin(), axes.end(), axis) == axes.end()) order.push_back(axis);
  }
  for (int64_t axis : axes) {
    order.push_back(axis);
    length *= x.shape[axis];
  }
  std::vector<Half> rows(ElementCount(x.shape));
  Transpose(x, order, rows.data());

  const bool norm = op == "reduce_l2_norm";
  const bool narrow_range = norm && options.pessimistic_l2_norm;
  std::vector<float> row(length);
  for (int64_t r = 0; r < std::ssize(rows) / length; ++r) {
    Widen(&rows[r * length], length, row.data(), norm && FlushesSubnormals(options));
    float result = 0;
    if (op == "reduce_max") {
      result = std::accumulate(row.begin(), row.end(), row[0], Larger);
    } else if (norm) {
      for (float& v : row) v = narrow_range ? RoundToHalf(v * v) : v * v;
      // Rounding lanes to fp16 would also narrow the range, which is rule 24's to decide.
      const float total = Total(row, narrow_range && options.four_lane_rounding);
      result = std::sqrt(narrow_range ? RoundToHalf(total) : total);
    } else {
      result = Total(row, options.four_lane_rounding);
      if (op == "reduce_mean") result /= static_cast<float>(length);
    }
    out[r] = ToHalf(result);
  }
}

void Softmax(const View& x, int64_t axis, Half* out) {
  const int64_t length = x.shape[axis];
  const int64_t inner = ElementCount({x.shape.begin() + axis + 1, x.shape.end()});
  const int64_t count = ElementCount(x.shape);
  std::vector<float> row(length);
  for (int64_t block = 0; block < count; block += length * inner) {
    if (inner == 1) {
      Widen(x.data + block, length, row.data());
      SoftmaxRow(row);
      Narrow(row.data(), length, out + block);
      continue;
    }
    for (int64_t first = block; first < block + inner; ++first) {
      for (int64_t i = 0; i < length; ++i) row[i] = FromHalf(x.data[first + i * inner]);
      SoftmaxRow(row);
      for (int64_t i = 0; i < length; ++i) out[first + i * inner] = ToHalf(row[i]);
    }
  }
}

}  // namespace sim
