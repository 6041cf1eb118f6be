#include "daemon/config/values.h"

#include <algorithm>
#include <charconv>
#include <span>
#include <string>

#include "absl/strings/ascii.h"
#include "daemon/base/units.h"

namespace anelmd {
namespace {

struct Unit {
  std::string_view name;
  int64_t scale;
};

constexpr int64_t kTiB = 1024 * kGiB;
constexpr Unit kSizeUnits[] = {{"", 1},
                               {"b", 1},
                               {"k", kKiB},
                               {"m", kMiB},
                               {"g", kGiB},
                               {"t", kTiB},
                               {"kib", kKiB},
                               {"mib", kMiB},
                               {"gib", kGiB},
                               {"tib", kTiB},
                               {"kb", 1'000},
                               {"mb", 1'000'000},
                               {"gb", 1'000'000'000},
                               {"tb", 1'000'000'000'000}};
constexpr Unit kTimeUnits[] = {{"s", 1}, {"m", 60}, {"min", 60}, {"h", 3'600}, {"d", 86'400}};

constexpr std::string_view kDigits = "0123456789";

std::string Normalized(std::string_view text) {
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace({text.data(), text.size()}));
}

// Removes and returns the longest prefix made of `characters`.
std::string_view Take(std::string_view& text, std::string_view characters) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(characters));
  text.remove_prefix(taken.size());
  return taken;
}

// Removes a number and its unit from the front, and returns their product, computed exactly.
std::optional<int64_t> TakeAmount(std::string_view& text, std::span<const Unit> units) {
  const std::optional<int64_t> whole = ParseCount(Take(text, kDigits));
  const std::string_view point = Take(text, ".");
  const std::string_view fraction = Take(text, kDigits);
  Take(text, " ");
  const std::string_view name = Take(text, "abcdefghijklmnopqrstuvwxyz");
  Take(text, " ");
  const auto unit = std::ranges::find(units, name, &Unit::name);
  if (!whole || unit == units.end() || *whole >= INT64_MAX / unit->scale) return std::nullopt;
  // A fraction of a byte or a second is more likely a mistake, such as "1.024" for 1024.
  if (!point.empty() && (point != "." || fraction.empty() || unit->scale == 1)) return std::nullopt;
  int64_t part = 0;
  for (auto digit = fraction.rbegin(); digit != fraction.rend(); ++digit) {
    part = (part + (*digit - '0') * unit->scale) / 10;
  }
  return *whole * unit->scale + part;
}

}  // namespace

std::optional<int64_t> ParseCount(std::string_view text, int base) {
  const std::string digits = Normalized(text);
  const char* end = digits.data() + digits.size();
  int64_t count = 0;
  const auto result = std::from_chars(digits.data(), end, count, base);
  if (result.ec != std::errc() || result.ptr != end || digits.starts_with('-')) return std::nullopt;
  return count;
}

std::optional<int64_t> ParseSize(std::string_view text) {
  const std::string normalized = Normalized(text);
  std::string_view rest = normalized;
  const std::optional<int64_t> bytes = TakeAmount(rest, kSizeUnits);
  return rest.empty() ? bytes : std::nullopt;
}

std::optional<std::chrono::seconds> ParseDuration(std::string_view text) {
  const std::string normalized = Normalized(text);
  std::string_view rest = normalized;
  int64_t total = 0;
  do {
    const std::optional<int64_t> seconds = TakeAmount(rest, kTimeUnits);
    if (!seconds || *seconds > INT64_MAX - total) return std::nullopt;
    total += *seconds;
  } while (!rest.empty());
  return std::chrono::seconds(total);
}

std::optional<bool> ParseSwitch(std::string_view text) {
  const std::string word = Normalized(text);
  if (word == "1" || word == "on" || word == "yes" || word == "true") return true;
  if (word == "0" || word == "off" || word == "no" || word == "false") return false;
  return std::nullopt;
}

}  // namespace anelmd
