// Core ML's ops, in IEEE arithmetic. Each throws std::invalid_argument if its operands are wrong.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tests/sim/coreml/tensor.h"
#include "tests/sim/mil/matmul.h"
#include "tests/sim/mil/program.h"

namespace sim::coreml {

// The operands of one op, as it runs.
struct Call {
  [[nodiscard]] const Tensor& operator[](std::string_view parameter) const;
  [[nodiscard]] Shape Ints(std::string_view parameter) const;
  [[nodiscard]] float Scalar(std::string_view parameter, float otherwise) const;
  // One for each axis of x.
  [[nodiscard]] Shape PerAxis(std::string_view parameter, int64_t otherwise) const;
  // These count from the front; the axes are in rising order.
  [[nodiscard]] int64_t OneAxis(int64_t rank, int64_t otherwise) const;
  [[nodiscard]] Shape Axes(int64_t rank) const;

  const Program& program;
  const Op& op;
  const std::vector<Tensor>& values;  // By index.
  const PackedMatrix* weight;         // Of a conv or a linear.
  bool may_overwrite_x;
};

struct Operation {
  std::string_view name;
  // Unless the op only moves elements, the result is its own and is not yet rounded to its type.
  Tensor (*run)(const Call&);
};

std::span<const Operation> MovingOperations();
std::span<const Operation> ArithmeticOperations();

void Require(bool holds, std::string_view message);
int64_t FromFront(int64_t axis, int64_t rank);

}  // namespace sim::coreml
