#pragma once

#include <cstdint>

namespace anelmd {

// A row of a model's vocabulary.
using TokenId = int32_t;

}  // namespace anelmd
