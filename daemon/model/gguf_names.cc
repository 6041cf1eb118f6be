#include "daemon/model/gguf_names.h"

#include <fmt/core.h>

#include <charconv>
#include <string_view>

namespace anelmd {
namespace {

std::string Suffix(int number, int count) {
  return fmt::format("-{:05}-of-{:05}.gguf", number, count);
}

}  // namespace

std::vector<std::string> GgufParts(const std::string& path) {
  const size_t length = Suffix(1, 1).size();
  if (path.size() < length) return {path};
  const std::string_view suffix = std::string_view(path).substr(path.size() - length);
  int number = 0;
  int count = 0;
  std::from_chars(&suffix[1], &suffix[6], number);
  std::from_chars(&suffix[10], &suffix[15], count);
  if (number < 1 || number > count || count > kMaxGgufParts || suffix != Suffix(number, count)) {
    return {path};
  }
  std::vector<std::string> parts;
  parts.reserve(count);
  for (int part = 1; part <= count; ++part) {
    parts.push_back(path.substr(0, path.size() - length) + Suffix(part, count));
  }
  return parts;
}

}  // namespace anelmd
