#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace anelm_tools {

// A JSON value that keeps the order of its keys and the spelling of its numbers, since both show
// in a prompt. nlohmann reads and escapes the text, but its own values would turn 1.50 into 1.5.
class Json {
 public:
  enum class Kind : uint8_t { kNull, kBool, kNumber, kString, kArray, kObject };
  struct Member;

  static constexpr size_t kMaxDepth = 128;
  static constexpr size_t kMaxValues = 2'000'000;  // each takes far more memory than its text

  // Throws anelm::Error, with the line and column.
  static Json Parse(std::string_view text);

  static Json Array();
  static Json Object(std::vector<Member> members);

  Json();
  // NOLINTBEGIN(google-explicit-constructor): so that an object can be written as a list.
  Json(std::string_view text);
  Json(const std::string& text) : Json(std::string_view(text)) {}
  Json(const char* text) : Json(std::string_view(text)) {}
  Json(bool value);
  Json(float value);  // null unless finite
  Json(double value);
  template <typename Integer>
    requires std::is_integral_v<Integer>
  Json(Integer value) : Json(Kind::kNumber, std::to_string(value)) {}
  template <typename Item>
  Json(const std::vector<Item>& items) : Json(Array()) {
    for (const Item& item : items) Append(item);
  }
  // NOLINTEND(google-explicit-constructor)
  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  [[nodiscard]] bool is(Kind kind) const { return kind_ == kind; }
  // A string's content, or the spelling of a number or a boolean.
  [[nodiscard]] const std::string& text() const { return text_; }
  // An array's items, or an object's values.
  [[nodiscard]] const std::vector<Json>& items() const { return items_; }
  // An object's keys, beside items().
  [[nodiscard]] const std::vector<std::string>& keys() const { return keys_; }
  // The last member of that name; null if there is none.
  const Json& operator[](std::string_view key) const;
  [[nodiscard]] bool Has(std::string_view key) const;

  void Append(Json item);
  void Set(std::string_view key, Json value);

  // On one line. Bytes that are not UTF-8 become U+FFFD.
  [[nodiscard]] std::string Dump() const;

 private:
  class Builder;

  Json(Kind kind, std::string text);
  void DumpTo(std::string& out) const;

  Kind kind_ = Kind::kNull;
  std::string text_;
  std::vector<Json> items_;
  std::vector<std::string> keys_;  // an object's, beside `items_`
};

struct Json::Member {
  std::string_view key;
  Json value;
};

}  // namespace anelm_tools
