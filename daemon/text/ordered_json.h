#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "daemon/base/status.h"

// JSON from a request, whose keys keep their order. Private to this folder.
namespace anelmd {

using OrderedJson = nlohmann::ordered_json;

inline constexpr int kMaxJsonDepth = 64;

// Fails with `reason` for text that is malformed, nested too deep or has too wide an object.
absl::StatusOr<OrderedJson> ParseOrderedJson(std::string_view text, Reason reason);

// As a JSON string.
std::string Quoted(std::string_view text);

}  // namespace anelmd
