#include "tests/sim/coreml/arrays.h"

#include <algorithm>
#include <stdexcept>

#include "tests/sim/coreml/ops.h"
#include "tests/sim/mil/layout.h"

namespace sim::coreml {
namespace {

constexpr std::byte kPoison{0xFF};  // NaN as a float of any width, and -1 as an integer.
constexpr int64_t kRowAlignment = 32;

int64_t ElementBytes(int32_t type) { return (type & 0xFFFF) / 8; }

// Calls visit(an element of the tensor, the same element of the array).
template <typename Element, typename Visit>
void ForEach(const AnelmMlArray& array, const Tensor& tensor, Visit visit) {
  const Shape strides(array.strides, array.strides + array.shape.rank);
  Walk(PlanLoops(tensor.shape, tensor.strides(), strides), [&](int64_t dense, int64_t strided) {
    visit(tensor.data()[dense], static_cast<Element*>(array.data)[strided]);
  });
}

void WriteArray(const Tensor& tensor, const AnelmMlArray& array) {
  if (array.type == kAnelmMlFloat16) {
    ForEach<Half>(array, tensor, [](float from, Half& to) { to = ToHalf(from); });
  } else if (array.type == kAnelmMlFloat32) {
    ForEach<float>(array, tensor, [](float from, float& to) { to = from; });
  } else {
    ForEach<int32_t>(array, tensor,
                     [](float from, int32_t& to) { to = static_cast<int32_t>(from); });
  }
}

}  // namespace

int32_t SeamType(const std::string& element) {
  if (element == "fp16") return kAnelmMlFloat16;
  if (element == "fp32") return kAnelmMlFloat32;
  return element == "int32" ? kAnelmMlInt32 : 0;
}

AnelmMlShape SeamShape(const Shape& shape) {
  Require(shape.size() <= kAnelmMlMaxRank, "an array has more than five axes");
  AnelmMlShape result{.rank = static_cast<int32_t>(shape.size())};
  std::ranges::copy(shape, result.sizes);
  return result;
}

Shape ShapeOf(const AnelmMlShape& shape) {
  Require(shape.rank >= 0 && shape.rank <= kAnelmMlMaxRank, "an array has more than five axes");
  return {shape.sizes, shape.sizes + shape.rank};
}

Tensor ReadArray(const AnelmMlArray& array) {
  Tensor tensor = Tensor::Zeros(ShapeOf(array.shape));
  int64_t last = 0;
  bool forwards = true;
  for (int axis = 0; axis < array.shape.rank; ++axis) {
    forwards = forwards && array.strides[axis] >= 1;
    last += (array.shape.sizes[axis] - 1) * array.strides[axis];
  }
  if (!forwards || array.data == nullptr ||
      (last + 1) * ElementBytes(array.type) > static_cast<int64_t>(array.bytes)) {
    throw std::invalid_argument("'" + std::string(array.name) + "' does not fit its memory");
  }
  if (array.type == kAnelmMlFloat16) {
    ForEach<Half>(array, tensor, [](float& to, Half from) { to = FromHalf(from); });
  } else if (array.type == kAnelmMlFloat32) {
    ForEach<float>(array, tensor, [](float& to, float from) { to = from; });
  } else {
    ForEach<int32_t>(array, tensor, [](float& to, int32_t from) { to = static_cast<float>(from); });
  }
  return tensor;
}

Tensor Lender::Lend(const std::string& name, const std::string& element, const Tensor& tensor,
                    AnelmMlArrayVisitor visit, void* context) {
  AnelmMlArray array{
      .name = name.c_str(), .type = SeamType(element), .shape = SeamShape(tensor.shape)};
  Require(array.type != 0, "an array must be fp16, fp32 or int32");
  int64_t span = 1 + loans_++ % 2;
  for (int axis = array.shape.rank - 1; axis >= 0; --axis) {
    array.strides[axis] = span;
    span *= array.shape.sizes[axis];
    if (axis == array.shape.rank - 1) span += kRowAlignment - span % kRowAlignment;
  }
  memory_ = std::vector<std::byte>(span * ElementBytes(array.type), kPoison);
  array.data = memory_.data();
  array.bytes = memory_.size();
  WriteArray(tensor, array);
  visit(context, &array);
  Tensor left = ReadArray(array);
  std::ranges::fill(memory_, kPoison);
  return left;
}

}  // namespace sim::coreml
