#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/base/status.h"

namespace anelmd {

// An OpenAI-style tool object, with the schema's text kept as it is. Empty parts are left out.
// INVALID_REQUEST if there is no name, or the schema is not a JSON object.
absl::StatusOr<std::string> ToolDefinition(std::string_view name, std::string_view description,
                                           std::string_view parameters_json);

// What a call must agree with.
struct Tool {
  std::string name;
  std::string parameters_json;  // empty if it takes none
  bool strict = false;
};

// Reads OpenAI-style tool objects, with or without their "function" wrapper. INVALID_REQUEST names
// one that has no usable name, or another's.
absl::StatusOr<std::vector<Tool>> ReadTools(std::span<const std::string> tools_json);

// Nine letters and digits, which every family's template takes. The same `seed` gives the same id.
std::string MakeCallId(std::string_view seed);
bool IsCallId(std::string_view id);

bool IsJsonObject(std::string_view text);

}  // namespace anelmd
