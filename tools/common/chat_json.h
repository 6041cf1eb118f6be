#pragma once

#include <vector>

#include "anelm/input.h"
#include "tools/common/field.h"

namespace anelm_tools {

// What to do with an earlier tool call whose arguments are no JSON object, as when a length limit
// cut them.
enum class BrokenArguments {
  kRefuse,
  kWrap,  // as {"arguments": TEXT}, since a chat template needs an object
};

// Reads an array of messages in OpenAI's form. Throws FieldError.
std::vector<anelm::Message> ReadMessages(const Field& messages, BrokenArguments broken);

}  // namespace anelm_tools
