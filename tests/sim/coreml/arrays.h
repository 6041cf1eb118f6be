// Tensors as the seam's arrays, laid out as awkwardly as Core ML may lay them out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "daemon/backend/coreml/seam.h"
#include "tests/sim/coreml/tensor.h"

namespace sim::coreml {

// The seam's code for a MIL element type, or 0.
int32_t SeamType(const std::string& element);

// Both throw std::invalid_argument if the rank is too high.
AnelmMlShape SeamShape(const Shape& shape);
Shape ShapeOf(const AnelmMlShape& shape);

// Throws std::invalid_argument if an element lies outside the array's memory.
Tensor ReadArray(const AnelmMlArray& array);

// Lends out copies of tensors. Their rows are padded, every other copy has gaps between its
// elements too, and all that is not an element is NaN.
class Lender {
 public:
  // Shows a copy to the visitor, and gives what the visitor left in it. The copy is then poisoned,
  // and stays allocated until the next one has been made.
  Tensor Lend(const std::string& name, const std::string& element, const Tensor& tensor,
              AnelmMlArrayVisitor visit, void* context);

 private:
  std::vector<std::byte> memory_;
  int64_t loans_ = 0;
};

}  // namespace sim::coreml
