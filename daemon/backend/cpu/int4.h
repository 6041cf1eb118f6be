#pragma once

#include <optional>

#include "daemon/model/element_type.h"

namespace anelmd::cpu {

// 32 floats as a block of Q4_0. Of several scales, among them the one that Q4_0's own quantiser
// takes, it has that with the least squared error. Empty if a value is too large.
std::optional<QuantBlock> QuantizeInt4(const float* values);

}  // namespace anelmd::cpu
