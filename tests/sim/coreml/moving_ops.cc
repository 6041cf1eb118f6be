#include <algorithm>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "tests/sim/coreml/ops.h"

namespace sim::coreml {
namespace {

Tensor Reshape(const Call& call) {
  Shape shape = call.Ints("shape");
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end() && ElementCount(shape) < 0) {
    *open = call["x"].size() / -ElementCount(shape);
  }
  return call["x"].Reshaped(std::move(shape));
}

Tensor ExpandDims(const Call& call) {
  Shape shape = call["x"].shape;
  for (const int64_t axis : call.Axes(std::ssize(shape) + call["axes"].size())) {
    shape.insert(shape.begin() + axis, 1);
  }
  return call["x"].Reshaped(std::move(shape));
}

Tensor Squeeze(const Call& call) {
  Shape shape = call["x"].shape;
  if (call.op.Has("axes")) {
    for (const int64_t axis : call.Axes(std::ssize(shape))) shape[axis] = -1;
  }
  std::erase(shape, call.op.Has("axes") ? -1 : 1);
  return call["x"].Reshaped(std::move(shape));
}

Tensor Transpose(const Call& call) {
  Shape order = call.PerAxis("perm", 0);
  for (int64_t& axis : order) axis = FromFront(axis, std::ssize(order));
  for (const int64_t axis : order) {
    Require(std::ranges::count(order, axis) == 1, "'perm' is not a permutation");
  }
  return call["x"].Transposed(order);
}

Tensor Tile(const Call& call) {
  const Tensor& x = call["x"];
  Shape repeats = call.PerAxis("reps", 1);
  Shape spread;
  Shape wide;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    Require(repeats[axis] >= 1, "'reps' must be positive");
    spread.insert(spread.end(), {1, x.shape[axis]});
    wide.insert(wide.end(), {repeats[axis], x.shape[axis]});
    repeats[axis] *= x.shape[axis];
  }
  return x.Reshaped(spread).Broadcast(wide).Reshaped(repeats);
}

Tensor Concat(const Call& call) {
  Require(call.op.arguments.contains("values"), "it has nothing to join");
  Require(call.Scalar("interleave", 0) == 0, "it cannot interleave");
  std::vector<Tensor> parts;
  for (const int id : call.op.arguments.at("values")) {
    const Tensor& part = call.values[id];
    Require(part.elements != nullptr, "it joins only tensors");
    parts.push_back(part.rank() == 0 ? part.Reshaped({1}) : part);
  }
  Shape shape = parts[0].shape;
  const int64_t axis = call.OneAxis(std::ssize(shape), 0);
  int64_t total = 0;
  for (const Tensor& part : parts) {
    Require(part.shape.size() == shape.size(), "the operands differ in rank");
    total += shape[axis] = part.shape[axis];
    Require(part.shape == shape, "the operands differ off the axis");
  }
  shape[axis] = total;
  Tensor result = Tensor::Zeros(shape);
  float* to = result.data();
  for (const Tensor& part : parts) {
    CopyElements(part.shape, part.data(), part.strides(), to, result.strides());
    to += part.shape[axis] * Axis(shape, axis).inner;
  }
  return result;
}

// The part of x that a slice names. As in Python, bounds past the end are clamped.
struct Window {
  explicit Window(const Call& call) {
    const Tensor& x = call["x"];
    const Shape begin = call.PerAxis("begin", 0);
    const Shape end = call.PerAxis("end", 0);
    const Shape step = call.PerAxis("stride", 1);
    const Shape from_start = call.PerAxis("begin_mask", 0);
    const Shape to_end = call.PerAxis("end_mask", 0);
    const Shape squeezed = call.PerAxis("squeeze_mask", 0);
    const Shape dense = x.strides();
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      const int64_t length = x.shape[axis];
      const auto bound = [&](int64_t index) {
        return std::clamp<int64_t>(index < 0 ? index + length : index, 0, length);
      };
      const int64_t first = from_start[axis] ? 0 : bound(begin[axis]);
      const int64_t last = to_end[axis] ? length : bound(end[axis]);
      Require(step[axis] >= 1, "'stride' must be positive");
      if (first >= (squeezed[axis] ? length : last)) {
        throw std::invalid_argument("nothing of " + ShapeText(x.shape) + " lies from " +
                                    ShapeText(begin) + " to " + ShapeText(end));
      }
      offset += first * dense[axis];
      if (squeezed[axis]) continue;
      shape.push_back((last - first + step[axis] - 1) / step[axis]);
      strides.push_back(dense[axis] * step[axis]);
    }
  }

  int64_t offset = 0;
  Shape shape;
  Shape strides;
};

Tensor SliceByIndex(const Call& call) {
  const Window window(call);
  return Collect(window.shape, call["x"].data() + window.offset, window.strides);
}

Tensor SliceUpdate(const Call& call) {
  const Window window(call);
  const Tensor& update = call["update"];
  if (update.shape != window.shape) {
    throw std::invalid_argument("an update of " + ShapeText(update.shape) + " does not fit " +
                                ShapeText(call["x"].shape) + " at " +
                                ShapeText(call.Ints("begin")));
  }
  Tensor result = call.may_overwrite_x ? call["x"] : call["x"].Clone();
  CopyElements(window.shape, update.data(), update.strides(), result.data() + window.offset,
               window.strides);
  return result;
}

int64_t Index(float index, int64_t length) {
  if (index >= 0 && index < static_cast<float>(length)) return static_cast<int64_t>(index);
  throw std::invalid_argument("index " + std::to_string(static_cast<int64_t>(index)) +
                              " is outside a table of " + std::to_string(length));
}

Tensor Gather(const Call& call) {
  Require(call.Scalar("batch_dims", 0) == 0, "'batch_dims' must be 0");
  const Tensor& x = call["x"];
  const Tensor& indices = call["indices"];
  const int64_t axis = call.OneAxis(x.rank(), 0);
  const auto [outer, length, inner] = Axis(x.shape, axis);
  Shape shape = x.shape;
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  Tensor result = Tensor::Zeros(shape);
  float* to = result.data();
  for (int64_t block = 0; block < outer; ++block) {
    for (const float index : *indices.elements) {
      to = std::copy_n(x.data() + (block * length + Index(index, length)) * inner, inner, to);
    }
  }
  return result;
}

Tensor GatherAlongAxis(const Call& call) {
  const Tensor& x = call["x"];
  Tensor result = call["indices"].Clone();
  const int64_t axis = call.OneAxis(x.rank(), 0);
  Require(result.rank() == x.rank(), "the indices must have the rank of x");
  const Axis from(x.shape, axis);
  const Axis to(result.shape, axis);
  Require(from.outer == to.outer && from.inner == to.inner, "the indices differ off the axis");
  for (int64_t i = 0; i < result.size(); ++i) {
    const int64_t row =
        i / (to.length * to.inner) * from.length + Index(result.data()[i], from.length);
    result.data()[i] = x.data()[row * from.inner + i % to.inner];
  }
  return result;
}

Tensor Select(const Call& call) {
  const Shape shape =
      BroadcastShape(call["cond"].shape, BroadcastShape(call["a"].shape, call["b"].shape));
  const Tensor condition = call["cond"].Broadcast(shape);
  const Tensor a = call["a"].Broadcast(shape);
  Tensor result = call["b"].Broadcast(shape).Clone();
  for (int64_t i = 0; i < result.size(); ++i) {
    if (condition.data()[i] != 0) result.data()[i] = a.data()[i];
  }
  return result;
}

constexpr Operation kOperations[] = {
    {"identity", [](const Call& call) { return call["x"]; }},
    {"read_state", [](const Call& call) { return call["input"]; }},
    {"reshape", Reshape},
    {"expand_dims", ExpandDims},
    {"squeeze", Squeeze},
    {"transpose", Transpose},
    {"tile", Tile},
    {"concat", Concat},
    {"slice_by_index", SliceByIndex},
    {"slice_update", SliceUpdate},
    {"gather", Gather},
    {"gather_along_axis", GatherAlongAxis},
    {"select", Select},
};

}  // namespace

std::span<const Operation> MovingOperations() { return kOperations; }

}  // namespace sim::coreml
