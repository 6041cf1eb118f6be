#include "tests/sim/coreml/ops.h"

#include <algorithm>
#include <stdexcept>

namespace sim::coreml {

const Tensor& Call::operator[](std::string_view parameter) const {
  if (!op.Has(parameter) || !values[op.Id(parameter)].elements) {
    throw std::invalid_argument("it needs a tensor as '" + std::string(parameter) + "'");
  }
  return values[op.Id(parameter)];
}

Shape Call::Ints(std::string_view parameter) const {
  const std::vector<float>& elements = *(*this)[parameter].elements;
  return {elements.begin(), elements.end()};
}

float Call::Scalar(std::string_view parameter, float otherwise) const {
  if (!op.Has(parameter)) return otherwise;
  const Tensor& given = (*this)[parameter];
  Require(given.size() == 1, "a list is given where a scalar belongs");
  return *given.data();
}

Shape Call::PerAxis(std::string_view parameter, int64_t otherwise) const {
  const size_t rank = (*this)["x"].shape.size();
  Shape list = op.Has(parameter) ? Ints(parameter) : Shape(rank, otherwise);
  Require(list.size() == rank, "a list lacks an entry for each axis");
  return list;
}

int64_t Call::OneAxis(int64_t rank, int64_t otherwise) const {
  return FromFront(static_cast<int64_t>(Scalar("axis", static_cast<float>(otherwise))), rank);
}

Shape Call::Axes(int64_t rank) const {
  Shape axes = Ints("axes");
  for (int64_t& axis : axes) axis = FromFront(axis, rank);
  std::ranges::sort(axes);
  Require(!axes.empty() && std::ranges::adjacent_find(axes) == axes.end(),
          "it needs axes that differ");
  return axes;
}

void Require(bool holds, std::string_view message) {
  if (!holds) throw std::invalid_argument(std::string(message));
}

int64_t FromFront(int64_t axis, int64_t rank) {
  Require(axis >= -rank && axis < rank, "there is no such axis");
  return axis < 0 ? axis + rank : axis;
}

}  // namespace sim::coreml
