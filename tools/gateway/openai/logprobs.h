#pragma once

#include <cstdint>
#include <vector>

#include "anelm/output.h"
#include "tools/common/json.h"

// A choice's `logprobs`, in the form of each route.
namespace anelm_gateway {

anelm_tools::Json ChatLogprobs(const std::vector<anelm::Logprobs>& places);

// `offset` is the first token's place in characters, and is moved past the last.
anelm_tools::Json TextLogprobs(const std::vector<anelm::Logprobs>& places, int64_t& offset);

}  // namespace anelm_gateway
