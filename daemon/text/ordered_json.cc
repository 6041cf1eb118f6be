#include "daemon/text/ordered_json.h"

#include <nlohmann/json.hpp>
#include <vector>

namespace anelmd {

namespace {

// Each new key is compared with all the others.
constexpr int kMaxMembers = 4096;

// Judged before parsing: the parser's own hook for this takes quadratic time.
absl::Status CheckShape(std::string_view text, Reason reason) {
  std::vector<int> members;  // of each open object or array
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char byte = text[at];
    if (byte == '"') in_string = !in_string;
    if (in_string) {
      if (byte == '\\') ++at;
    } else if (byte == '{' || byte == '[') {
      if (std::ssize(members) == kMaxJsonDepth) {
        return Error(reason, "the JSON is nested more than {} deep; flatten it, or use $ref",
                     kMaxJsonDepth);
      }
      members.push_back(0);
    } else if (members.empty()) {
      continue;
    } else if (byte == '}' || byte == ']') {
      members.pop_back();
    } else if (byte == ':' && ++members.back() > kMaxMembers) {
      return Error(reason, "the JSON has an object of over {} members; split it", kMaxMembers);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<OrderedJson> ParseOrderedJson(std::string_view text, Reason reason) {
  RETURN_IF_ERROR(CheckShape(text, reason));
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
