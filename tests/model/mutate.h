#pragma once

#include <array>
#include <random>
#include <string>
#include <string_view>

namespace anelmd::test {

// Damages JSON text once: a byte is changed, a span is dropped, or a number is replaced.
inline std::string Mutate(std::string text, std::mt19937& random) {
  constexpr auto kValues = std::to_array<std::string_view>(
      {"0", "1", "-1", "3", "0.5", "1e-30", "1e30", "1e999", "2147483648", "9007199254740991",
       "18446744073709551615", "NaN", "null", "true", "\"7\"", "[]", "{}"});
  const size_t at = random() % text.size();
  const size_t number = text.find_first_of("0123456789", at);
  const auto choice = random() % 4;
  if (choice == 0) {
    text[at] = static_cast<char>(random());
  } else if (choice == 1 || number == std::string::npos) {
    text.erase(at, 1 + random() % 20);
  } else {
    text.replace(number, text.find_first_not_of("0123456789.e-", number) - number,
                 kValues[random() % kValues.size()]);
  }
  return text;
}

}  // namespace anelmd::test
