#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace anelmctl::service {

std::vector<std::string_view> Split(std::string_view text, char separator);

// The number that the text starts with, after any spaces.
std::optional<int64_t> LeadingNumber(std::string_view text);

// The rest of the first line that starts with `prefix`.
std::optional<std::string_view> AfterPrefix(std::string_view lines, std::string_view prefix);

// Replaces every key by its value in one pass, so that no value is taken for a key.
using Replacements = std::map<std::string_view, std::string>;
std::string Replace(std::string_view text, const Replacements& replacements);

}  // namespace anelmctl::service
