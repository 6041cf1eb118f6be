#include "daemon/text/ordered_json.h"

#include <nlohmann/json.hpp>

namespace anelmd {

namespace {

// Judged before parsing: the parser's own hook for this takes quadratic time.
bool NestsTooDeep(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size() && depth <= kMaxJsonDepth; ++at) {
    const char byte = text[at];
    if (byte == '"') in_string = !in_string;
    if (in_string && byte == '\\') ++at;
    if (!in_string && (byte == '{' || byte == '[')) ++depth;
    if (!in_string && (byte == '}' || byte == ']')) --depth;
  }
  return depth > kMaxJsonDepth;
}

}  // namespace

absl::StatusOr<OrderedJson> ParseOrderedJson(std::string_view text, Reason reason) {
  if (NestsTooDeep(text)) {
    return Error(reason, "the JSON is nested more than {} deep; flatten it, or use $ref",
                 kMaxJsonDepth);
  }
  try {
    return OrderedJson::parse(text);
  } catch (const OrderedJson::parse_error& error) {
    return Error(reason, "the JSON is malformed at byte {}; correct it", error.byte);
  } catch (const OrderedJson::out_of_range&) {
    return Error(reason, "the JSON holds a number that is too large; correct it");
  }
}

std::string Quoted(std::string_view text) {
  return OrderedJson(text).dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

}  // namespace anelmd
