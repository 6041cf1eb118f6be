#include "tools/anelmctl/values.h"

#include <cmath>
#include <cstdlib>
#include <optional>
#include <string_view>
#include <utility>

namespace anelmctl {
namespace {

// Removes and returns the longest prefix made of `characters`.
std::string_view Take(std::string_view& text, std::string_view characters) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(characters));
  text.remove_prefix(taken.size());
  return taken;
}

// Removes a number and its unit from the front.
std::optional<double> TakeSeconds(std::string_view& text) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"ms", 0.001}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}};
  const std::string number(Take(text, "0123456789."));
  const std::string_view unit = Take(text, "abcdefghijklmnopqrstuvwxyz");
  char* stop = nullptr;
  const double value = std::strtod(number.c_str(), &stop);
  if (number.empty() || *stop != '\0') return std::nullopt;
  for (const auto& [name, seconds] : kUnits) {
    if (name == unit) return value * seconds;
  }
  return std::nullopt;
}

}  // namespace

float ParseFloat(const std::string& text) {
  char* stop = nullptr;
  const float value = std::strtof(text.c_str(), &stop);
  if (!text.empty() && *stop == '\0' && std::isfinite(value)) return value;
  throw UsageError(fmt::format("needs a number such as 0.5, not '{}'", text));
}

std::chrono::milliseconds ParseSpan(const std::string& text) {
  constexpr double kLongest = 3650.0 * 86400;
  if (text == "0") return {};
  double total = 0;
  std::string_view rest = text;
  do {
    const std::optional<double> seconds = TakeSeconds(rest);
    if (!seconds || total + *seconds > kLongest) {
      throw UsageError(
          fmt::format("needs a time such as 90s, 30m or 1h30m, up to 3650d, not '{}'", text));
    }
    total += *seconds;
  } while (!rest.empty());
  return std::chrono::milliseconds(std::llround(total * 1000));
}

}  // namespace anelmctl
