#include "tools/common/field.h"

#include <fmt/core.h>

#include <cmath>
#include <cstdlib>

namespace anelm_tools {

using Kind = Json::Kind;

Field Field::operator[](std::string_view key) const {
  return {value[key], fmt::format("{}{}{}", path, path.empty() ? "" : ".", key)};
}

void Field::Refuse(std::string_view wanted) const {
  if (absent()) throw FieldError(path, fmt::format("{} is missing; it must be {}", path, wanted));
  throw FieldError(path,
                   fmt::format("{} must be {}, not {}", path, wanted, Abridged(value.Dump())));
}

void Field::RequireObject() const {
  if (!value.is(Kind::kObject)) Refuse("an object");
}

std::string Field::String() const {
  if (!value.is(Kind::kString)) Refuse("a string");
  return value.text();
}

std::string Field::ObjectText() const {
  RequireObject();
  return value.Dump();
}

std::optional<bool> Field::Bool() const {
  if (absent()) return std::nullopt;
  if (!value.is(Kind::kBool)) Refuse("true or false");
  return value.text() == "true";
}

std::optional<double> Field::Number() const {
  if (absent()) return std::nullopt;
  if (!value.is(Kind::kNumber)) Refuse("a number");
  // Apple's library has no from_chars for floats. No tool changes LC_NUMERIC.
  return std::strtod(value.text().c_str(), nullptr);
}

std::optional<int64_t> Field::Whole(int64_t least, int64_t most) const {
  if (absent()) return std::nullopt;
  const double number = value.is(Kind::kNumber) ? *Number() : std::nan("");
  if (number != std::floor(number) || number < static_cast<double>(least) ||
      number > static_cast<double>(most)) {
    Refuse(fmt::format("a whole number from {} to {}", least, most));
  }
  return static_cast<int64_t>(number);
}

std::vector<Field> Field::Items() const {
  if (!absent() && !value.is(Kind::kArray)) Refuse("an array");
  std::vector<Field> items;
  items.reserve(value.items().size());
  for (const Json& item : value.items()) {
    items.push_back({item, fmt::format("{}[{}]", path, items.size())});
  }
  return items;
}

std::string Abridged(std::string_view text) {
  constexpr int kCharacters = 40;
  int characters = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool starts_one = (static_cast<unsigned char>(text[i]) & 0xC0U) != 0x80U;
    if (starts_one) ++characters;
    if (characters > kCharacters) return std::string(text.substr(0, i)) + "...";
  }
  return std::string(text);
}

}  // namespace anelm_tools
