#include "tools/common/json.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "tools/common/errors.h"

namespace anelm_tools {
namespace {

std::string Quoted(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

// Receives nlohmann's SAX events.
class Json::Builder {
 public:
  bool null() { return Add({}); }
  bool boolean(bool value) { return Add(value); }
  bool number_integer(int64_t value) { return Add(value); }
  bool number_unsigned(uint64_t value) { return Add(value); }
  bool number_float(double /*value*/, const std::string& spelling) {
    return Add({Kind::kNumber, spelling});
  }
  bool string(std::string& text) { return Add({Kind::kString, std::move(text)}); }
  static bool binary(nlohmann::json::binary_t& /*bytes*/) { return false; }
  bool start_object(size_t /*size*/) { return Open(Kind::kObject); }
  bool start_array(size_t /*size*/) { return Open(Kind::kArray); }
  bool end_object() { return Close(); }
  bool end_array() { return Close(); }
  bool key(std::string& name) {
    open_.back().keys_.push_back(std::move(name));
    return true;
  }

  static bool parse_error(size_t /*offset*/, const std::string& /*token*/,
                          const nlohmann::json::exception& error) {
    // Drops the library's error number, and its quotation, which may be most of the file.
    std::string_view detail = error.what();
    detail.remove_prefix(detail.find("] ") + 2);
    detail = detail.substr(0, std::min<size_t>(detail.find("; last read"), 300));
    throw BadInput(fmt::format("not valid JSON: {}", detail));
  }

  Json Take() { return std::move(root_); }

 private:
  bool Add(Json value) {
    if (++values_ > kMaxValues) {
      throw BadInput(fmt::format("the JSON holds more than {} values; send less", kMaxValues));
    }
    if (open_.empty()) {
      root_ = std::move(value);
    } else {
      open_.back().Append(std::move(value));
    }
    return true;
  }

  bool Open(Kind kind) {
    if (open_.size() == kMaxDepth) {
      throw BadInput(fmt::format("the JSON nests deeper than {} levels; flatten it", kMaxDepth));
    }
    open_.push_back({kind, ""});
    return true;
  }

  bool Close() {
    Json closed = std::move(open_.back());
    open_.pop_back();
    return Add(std::move(closed));
  }

  size_t values_ = 0;
  Json root_;
  std::vector<Json> open_;
};

Json Json::Parse(std::string_view text) {
  Builder builder;
  nlohmann::json::sax_parse(text, &builder);
  return builder.Take();
}

Json Json::Array() { return {Kind::kArray, ""}; }

Json Json::Object(std::vector<Member> members) {
  Json object(Kind::kObject, "");
  for (Member& member : members) object.Set(member.key, std::move(member.value));
  return object;
}

Json::Json() = default;
Json::Json(const Json& other) = default;
Json::Json(Json&& other) noexcept = default;
Json& Json::operator=(const Json& other) = default;
Json& Json::operator=(Json&& other) noexcept = default;
Json::~Json() = default;

Json::Json(Kind kind, std::string text) : kind_(kind), text_(std::move(text)) {}
Json::Json(std::string_view text) : Json(Kind::kString, std::string(text)) {}
Json::Json(bool value) : Json(Kind::kBool, value ? "true" : "false") {}
Json::Json(float value)
    : Json(std::isfinite(value) ? Kind::kNumber : Kind::kNull, fmt::format("{}", value)) {}
Json::Json(double value)
    : Json(std::isfinite(value) ? Kind::kNumber : Kind::kNull, fmt::format("{}", value)) {}

const Json& Json::operator[](std::string_view key) const {
  static const Json kAbsent;
  const auto found = std::find(keys_.rbegin(), keys_.rend(), key);
  return found == keys_.rend() ? kAbsent : items_[keys_.rend() - found - 1];
}

bool Json::Has(std::string_view key) const {
  return std::find(keys_.begin(), keys_.end(), key) != keys_.end();
}

void Json::Append(Json item) { items_.push_back(std::move(item)); }

void Json::Set(std::string_view key, Json value) {
  const auto found = std::find(keys_.rbegin(), keys_.rend(), key);
  if (found != keys_.rend()) {
    items_[keys_.rend() - found - 1] = std::move(value);
    return;
  }
  keys_.emplace_back(key);
  items_.push_back(std::move(value));
}

std::string Json::Dump() const {
  std::string out;
  DumpTo(out);
  return out;
}

void Json::DumpTo(std::string& out) const {
  if (!is(Kind::kArray) && !is(Kind::kObject)) {
    out += is(Kind::kNull) ? "null" : is(Kind::kString) ? Quoted(text_) : text_;
    return;
  }
  out += is(Kind::kArray) ? '[' : '{';
  for (size_t i = 0; i < items_.size(); ++i) {
    if (i > 0) out += ", ";
    if (is(Kind::kObject)) out += Quoted(keys_[i]) + ": ";
    items_[i].DumpTo(out);
  }
  out += is(Kind::kArray) ? ']' : '}';
}

}  // namespace anelm_tools
