#include "daemon/model/json.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "daemon/base/files.h"
#include "daemon/model/folder.h"

namespace anelmd {
namespace {

constexpr int kMaxDepth = 64;
constexpr size_t kMaxExcerpt = 100;

std::string ExcerptOf(const nlohmann::json& value) {
  std::string text = value.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
  return text.size() > kMaxExcerpt ? text.substr(0, kMaxExcerpt) + "..." : text;
}

std::string_view LeadingNonFinite(std::string_view text) {
  for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
    if (text.starts_with(word)) return word;
  }
  return {};
}

// Puts quotes around Python's words for non-finite numbers. Empty if the text nests too deeply.
std::optional<std::string> ToStrictJson(std::string_view text) {
  std::string strict;
  strict.reserve(text.size());
  int depth = 0;
  while (!text.empty()) {
    size_t length = 1;
    const char first = text.front();
    if (first == '"') {
      while (length < text.size() && text[length] != '"') length += text[length] == '\\' ? 2 : 1;
      length = std::min(length + 1, text.size());
    } else if (first == '[' || first == '{') {
      if (++depth > kMaxDepth) return std::nullopt;
    } else if (first == ']' || first == '}') {
      --depth;
    } else if (const std::string_view word = LeadingNonFinite(text); !word.empty()) {
      strict.append("\"").append(word).append("\"");
      text.remove_prefix(word.size());
      continue;
    }
    strict.append(text.substr(0, length));
    text.remove_prefix(length);
  }
  return strict;
}

}  // namespace

absl::StatusOr<Json> Json::ParseObject(std::string_view text, std::string_view file) {
  RETURN_IF_ERROR(CheckTextContent(text, file));
  const std::optional<std::string> strict = ToStrictJson(WithoutByteOrderMark(text));
  if (!strict) return Damaged(file, fmt::format("nests more than {} levels deep", kMaxDepth));
  try {
    Json root(std::make_shared<const nlohmann::json>(nlohmann::json::parse(*strict)));
    if (!root.is_object()) return Damaged(file, "does not hold a JSON object");
    return root;
  } catch (const nlohmann::json::parse_error& error) {
    if (error.byte > strict->size()) return Damaged(file, "is cut: its JSON ends early");
    const auto line = 1 + std::count(strict->data(), strict->data() + error.byte - 1, '\n');
    return Error(Reason::kModelCorrupt,
                 "{} is not valid JSON at line {}; correct it or download it again", file, line);
  } catch (const nlohmann::json::exception&) {
    return Damaged(file, "holds a number that is too large");
  }
}

bool Json::has_value() const { return present() && !value_->is_null(); }
bool Json::is_object() const { return present() && value_->is_object(); }
bool Json::is_array() const { return present() && value_->is_array(); }

bool Json::truthy() const {
  if (const auto flag = AsBool()) return *flag;
  if (const auto number = AsNumber()) return *number != 0;
  if (const auto text = AsString()) return !text->empty();
  return present() && !value_->empty();
}

std::optional<bool> Json::AsBool() const {
  if (!present() || !value_->is_boolean()) return std::nullopt;
  return value_->get<bool>();
}

std::optional<int64_t> Json::AsInteger() const {
  const std::optional<double> number = AsNumber();
  // Below 2^53 a double holds every integer.
  if (!number || std::abs(*number) >= 0x1p53 || *number != std::floor(*number)) return std::nullopt;
  return static_cast<int64_t>(*number);
}

std::optional<double> Json::AsNumber() const {
  if (!present() || !value_->is_number()) return std::nullopt;
  return value_->get<double>();
}

std::optional<std::string_view> Json::AsString() const {
  if (!present() || !value_->is_string()) return std::nullopt;
  return value_->get_ref<const std::string&>();
}

std::vector<Json> Json::Elements() const {
  std::vector<Json> elements;
  if (!is_array()) return elements;
  for (const nlohmann::json& element : *value_) elements.push_back(Child(element));
  return elements;
}

std::vector<std::pair<std::string_view, Json>> Json::Members() const {
  std::vector<std::pair<std::string_view, Json>> members;
  if (!is_object()) return members;
  for (const auto& [key, value] : value_->get_ref<const nlohmann::json::object_t&>()) {
    members.emplace_back(key, Child(value));
  }
  return members;
}

Json Json::operator[](std::string_view key) const {
  if (!is_object()) return {};
  const auto found = value_->find(key);
  return found == value_->end() ? Json() : Child(*found);
}

std::string Json::Text() const { return present() ? value_->dump() : ""; }

std::string Json::Excerpt() const { return present() ? ExcerptOf(*value_) : "absent"; }

std::string QuoteName(std::string_view name) { return ExcerptOf(std::string(name)); }

}  // namespace anelmd
