#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "daemon/base/status.h"

namespace anelmd {

// A read-only JSON value whose accessors never throw, or the absence of one. It keeps its
// document alive and is cheap to copy. Private to this folder.
class Json {
 public:
  Json() = default;

  // Parses an object as Python writes it, with Infinity and NaN read as strings. The error is
  // MODEL_CORRUPT, and speaks of `file`.
  static absl::StatusOr<Json> ParseObject(std::string_view text, std::string_view file);

  [[nodiscard]] bool present() const { return value_ != nullptr; }
  [[nodiscard]] bool has_value() const;  // present and not null
  [[nodiscard]] bool truthy() const;     // as Python's `if` judges it
  [[nodiscard]] bool is_object() const;
  [[nodiscard]] bool is_array() const;

  // Each is empty for a value of another type. 8.0 counts as an integer.
  [[nodiscard]] std::optional<bool> AsBool() const;
  [[nodiscard]] std::optional<int64_t> AsInteger() const;
  [[nodiscard]] std::optional<double> AsNumber() const;
  [[nodiscard]] std::optional<std::string_view> AsString() const;
  [[nodiscard]] std::vector<Json> Elements() const;
  [[nodiscard]] std::vector<std::pair<std::string_view, Json>> Members() const;
  Json operator[](std::string_view key) const;

  // Strict JSON text, with keys sorted.
  [[nodiscard]] std::string Text() const;

  // The start of Text() in ASCII, for messages.
  [[nodiscard]] std::string Excerpt() const;

 private:
  explicit Json(std::shared_ptr<const nlohmann::json> value) : value_(std::move(value)) {}
  [[nodiscard]] Json Child(const nlohmann::json& value) const { return Json({value_, &value}); }

  std::shared_ptr<const nlohmann::json> value_;
};

// A name out of a file, quoted and made short and printable for a message.
std::string QuoteName(std::string_view name);

}  // namespace anelmd
