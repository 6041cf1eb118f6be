#pragma once

#include <string>
#include <string_view>

#include "daemon/base/status.h"

namespace anelmd {

// An OpenAI-style tool object, with the schema's text kept as it is. Empty parts are left out.
// INVALID_REQUEST if there is no name, or the schema is not a JSON object.
absl::StatusOr<std::string> ToolDefinition(std::string_view name, std::string_view description,
                                           std::string_view parameters_json);

}  // namespace anelmd
