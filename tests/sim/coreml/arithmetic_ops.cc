#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "tests/sim/coreml/ops.h"
#include "tests/sim/mil/kernels.h"

namespace sim::coreml {
namespace {

using Row = std::span<float>;

template <typename Combine>
Tensor Combined(const Tensor& x, const Tensor& y) {
  const Shape shape = BroadcastShape(x.shape, y.shape);
  const Tensor a = x.Broadcast(shape);
  const Tensor b = y.Broadcast(shape);
  Tensor result = Tensor::Zeros(shape);
  std::transform(a.data(), a.data() + a.size(), b.data(), result.data(), Combine());
  return result;
}

template <typename Combine>
Tensor Elementwise(const Call& call) {
  return Combined<Combine>(call["x"], call["y"]);
}

template <float (*kFunction)(float)>
Tensor Mapped(const Call& call) {
  Tensor result = call["x"].Clone();
  for (float& element : *result.elements) element = kFunction(element);
  return result;
}

float Exp(float x) { return std::exp(x); }
float Relu(float x) { return x < 0 ? 0 : x; }
float Silu(float x) { return x / (1 + std::exp(-x)); }

// Calls change(row) for each row along the axis, and gives the rows that it leaves.
Tensor ChangeRows(const Tensor& x, int64_t axis, const std::function<void(Row)>& change) {
  const Tensor rows = x.WithAxesSwapped(axis, x.rank() - 1);
  const int64_t length = x.shape[axis];
  for (int64_t at = 0; at < rows.size(); at += length) change(Row(rows.data() + at, length));
  return rows.WithAxesSwapped(axis, x.rank() - 1);
}

float Total(Row row) { return std::accumulate(row.begin(), row.end(), 0.0F); }
float Mean(Row row) { return Total(row) / static_cast<float>(row.size()); }
float Largest(Row row) { return *std::ranges::max_element(row); }
float Winner(Row row) { return static_cast<float>(std::ranges::max_element(row) - row.begin()); }

Tensor Reduced(const Call& call, const Shape& axes, float (*reduce)(Row)) {
  Tensor x = call["x"];
  Shape without = x.shape;
  for (const int64_t axis : axes) {
    const Tensor firsts = ChangeRows(x, axis, [&](Row row) { row[0] = reduce(row); });
    Shape shape = x.shape;
    shape[axis] = 1;
    x = Collect(shape, firsts.data(), firsts.strides());
    without[axis] = -1;
  }
  std::erase(without, -1);
  return call.Scalar("keep_dims", 0) != 0 ? x : x.Reshaped(without);
}

template <float (*kReduce)(Row)>
Tensor Reduction(const Call& call) {
  return Reduced(call, call.Axes(call["x"].rank()), kReduce);
}

Tensor Argmax(const Call& call) {
  return Reduced(call, {call.OneAxis(call["x"].rank(), -1)}, Winner);
}

// A row that is wholly masked gives NaN.
Tensor Softmax(const Call& call) {
  return ChangeRows(call["x"], call.OneAxis(call["x"].rank(), -1), [](Row row) {
    const float largest = Largest(row);
    for (float& element : row) element = std::exp(element - largest);
    const float total = Total(row);
    for (float& element : row) element /= total;
  });
}

Tensor LayerNorm(const Call& call) {
  const int64_t last = call["x"].rank() - 1;
  Require(call.Axes(last + 1) == Shape{last}, "only the last axis can be normalised");
  const float epsilon = call.Scalar("epsilon", 1e-5F);
  Tensor result = ChangeRows(call["x"], last, [&](Row row) {
    const float mean = Mean(row);
    float squares = 0;
    for (float& element : row) {
      element -= mean;
      squares += element * element;
    }
    const float spread = std::sqrt(squares / static_cast<float>(row.size()) + epsilon);
    for (float& element : row) element /= spread;
  });
  if (call.op.Has("gamma")) result = Combined<std::multiplies<>>(result, call["gamma"]);
  return call.op.Has("beta") ? Combined<std::plus<>>(result, call["beta"]) : result;
}

// Multiplies the last axis by the weight, and adds the bias.
Tensor Projected(const Call& call, const Tensor& x) {
  const PackedMatrix& weight = *call.weight;
  Require(x.rank() >= 1 && x.shape.back() == weight.depth, "the channels do not match");
  const int64_t rows = x.size() / weight.depth;
  const int64_t width = std::ssize(weight.largest) * kPanelWidth;
  std::vector<float> sums(rows * width);
  for (int64_t first = 0; first < width; first += kPanelWidth) {
    MultiplyPanel(x.data(), rows, weight.depth, &weight.panels[first * weight.depth], &sums[first],
                  width);
  }
  Shape shape = x.shape;
  shape.back() = weight.columns;
  const Tensor result = Collect({rows, weight.columns}, sums.data(), {width, 1}).Reshaped(shape);
  return call.op.Has("bias") ? Combined<std::plus<>>(result, call["bias"]) : result;
}

Tensor Linear(const Call& call) { return Projected(call, call["x"]); }

Tensor Conv(const Call& call) {
  const Tensor& x = call["x"];
  const Shape& kernel = call.program.Get(call.op, "weight").type.shape;
  const auto all = [&](std::string_view parameter, int64_t wanted) {
    return !call.op.Has(parameter) ||
           std::ranges::count(call.Ints(parameter), wanted) == call[parameter].size();
  };
  Require(x.rank() >= 3 && kernel.size() == x.shape.size() && kernel[1] == call.weight->depth &&
              all("groups", 1) && all("strides", 1) && all("pad", 0),
          "only a kernel of size 1 is known, without groups, strides or padding");
  const int64_t last = x.rank() - 1;
  return Projected(call, x.WithAxesSwapped(1, last)).WithAxesSwapped(1, last);
}

Tensor Matmul(const Call& call) {
  const auto operand = [&](std::string_view name, std::string_view flag) {
    const Tensor& given = call[name];
    Require(given.rank() >= 2, "both operands need rank 2 or more");
    if (call.Scalar(flag, 0) == 0) return given;
    return given.WithAxesSwapped(given.rank() - 2, given.rank() - 1);
  };
  Tensor x = operand("x", "transpose_x");
  Tensor y = operand("y", "transpose_y");
  const int64_t rows = x.shape[x.rank() - 2];
  const int64_t depth = x.shape.back();
  const int64_t columns = y.shape.back();
  Require(y.shape[y.rank() - 2] == depth, "the contracted lengths differ");
  const Shape batch =
      BroadcastShape({x.shape.begin(), x.shape.end() - 2}, {y.shape.begin(), y.shape.end() - 2});
  const auto batch_of = [&](int64_t height, int64_t width) {
    Shape shape = batch;
    shape.insert(shape.end(), {height, width});
    return shape;
  };
  x = x.Broadcast(batch_of(rows, depth));
  y = y.Broadcast(batch_of(depth, columns));
  Tensor result = Tensor::Zeros(batch_of(rows, columns));
  for (int64_t row = 0; row < ElementCount(batch) * rows; ++row) {
    float* const sums = result.data() + row * columns;
    for (int64_t k = 0; k < depth; ++k) {
      const float factor = x.data()[row * depth + k];
      const float* const terms = y.data() + (row / rows * depth + k) * columns;
      for (int64_t column = 0; column < columns; ++column) sums[column] += factor * terms[column];
    }
  }
  return result;
}

constexpr Operation kOperations[] = {
    {"cast", [](const Call& call) { return call["x"].Clone(); }},
    {"add", Elementwise<std::plus<>>},
    {"sub", Elementwise<std::minus<>>},
    {"mul", Elementwise<std::multiplies<>>},
    {"real_div", Elementwise<std::divides<>>},
    {"greater_equal", Elementwise<std::greater_equal<>>},
    {"exp", Mapped<Exp>},
    {"relu", Mapped<Relu>},
    {"silu", Mapped<Silu>},
    {"reduce_sum", Reduction<Total>},
    {"reduce_mean", Reduction<Mean>},
    {"reduce_max", Reduction<Largest>},
    {"reduce_argmax", Argmax},
    {"softmax", Softmax},
    {"layer_norm", LayerNorm},
    {"linear", Linear},
    {"conv", Conv},
    {"matmul", Matmul},
};

}  // namespace

std::span<const Operation> ArithmeticOperations() { return kOperations; }

}  // namespace sim::coreml
