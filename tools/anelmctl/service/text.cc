#include "tools/anelmctl/service/text.h"

#include <algorithm>
#include <charconv>

#include "tools/anelmctl/input.h"

namespace anelmctl::service {

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    parts.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(text.size(), parts.back().size() + 1));
  }
  return parts;
}

std::optional<int64_t> LeadingNumber(std::string_view text) {
  text = Trimmed(text);
  int64_t value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) {
    return std::nullopt;
  }
  return value;
}

std::optional<std::string_view> AfterPrefix(std::string_view lines, std::string_view prefix) {
  for (const std::string_view line : Split(lines, '\n')) {
    if (line.starts_with(prefix)) return Trimmed(line.substr(prefix.size()));
  }
  return std::nullopt;
}

std::string Replace(std::string_view text, const Replacements& replacements) {
  std::string result;
  while (!text.empty()) {
    const auto found = std::ranges::find_if(
        replacements, [text](const auto& entry) { return text.starts_with(entry.first); });
    const bool matched = found != replacements.end();
    result += matched ? std::string_view(found->second) : text.substr(0, 1);
    text.remove_prefix(matched ? found->first.size() : 1);
  }
  return result;
}

}  // namespace anelmctl::service
