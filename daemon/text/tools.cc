#include "daemon/text/tools.h"

#include <nlohmann/json.hpp>

namespace anelmd {
namespace {

std::string Quoted(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

absl::StatusOr<std::string> ToolDefinition(std::string_view name, std::string_view description,
                                           std::string_view parameters_json) {
  if (name.empty()) return Error(Reason::kInvalidRequest, "the tool has no name; give it one");
  std::string function = "\"name\": " + Quoted(name);
  if (!description.empty()) function += ", \"description\": " + Quoted(description);
  if (!parameters_json.empty()) {
    if (!nlohmann::json::accept(parameters_json) ||
        parameters_json[parameters_json.find_first_not_of(" \t\r\n")] != '{') {
      return Error(Reason::kInvalidRequest,
                   "parameters_json is not a JSON object; give a JSON Schema, or leave it empty");
    }
    function.append(", \"parameters\": ").append(parameters_json);
  }
  return R"({"type": "function", "function": {)" + function + "}}";
}

}  // namespace anelmd
