// The values of constants, with compressed weights expanded.
#pragma once

#include <vector>

#include "tests/sim/mil/blob.h"

namespace sim {

// `value` is a literal, or the result of a const or constexpr op, in a checked program.
std::vector<Half> LoadConstant(const Program& program, const Value& value, BlobReader& blobs);

}  // namespace sim
