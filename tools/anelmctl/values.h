#pragma once

#include <fmt/core.h>

#include <charconv>
#include <chrono>
#include <limits>
#include <string>
#include <type_traits>

#include "tools/anelmctl/failure.h"

// Reads the values of options. Each throws UsageError, as in "needs a number, not 'x'". CLI11's own
// reading would take 010 for eight, and accept "nan".
namespace anelmctl {

template <typename Integer>
Integer ParseWhole(const std::string& text, Integer least = std::numeric_limits<Integer>::min()) {
  Integer value{};
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error == std::errc() && stop == end && value >= least) return value;
  const bool bounded = least > std::numeric_limits<Integer>::min() || std::is_unsigned_v<Integer>;
  throw UsageError(fmt::format("needs a whole number {}up to {}, not '{}'",
                               bounded ? fmt::format("from {} ", least) : "",
                               std::numeric_limits<Integer>::max(), text));
}

float ParseFloat(const std::string& text);

// "0", or such as "90s", "1.5h" and "1h30m"; at most ten years.
std::chrono::milliseconds ParseSpan(const std::string& text);

}  // namespace anelmctl
