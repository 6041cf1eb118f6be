#include "daemon/text/tools.h"

#include <xxhash.h>

#include <nlohmann/json.hpp>
#include <set>

#include "daemon/text/ordered_json.h"

namespace anelmd {
namespace {

constexpr size_t kMaxTools = 512;
constexpr size_t kMaxToolsBytes = 1 << 20;
constexpr size_t kMaxNameBytes = 128;
constexpr size_t kIdLength = 9;
constexpr std::string_view kIdCharacters =
    "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

absl::StatusOr<Tool> ReadTool(std::string_view text) {
  ASSIGN_OR_RETURN(OrderedJson json, ParseOrderedJson(text, Reason::kInvalidRequest));
  const auto wrapped = json.find("function");
  const OrderedJson& function = wrapped != json.end() ? *wrapped : json;
  const auto name = function.find("name");
  if (name == function.end() || !name->is_string()) {
    return Error(Reason::kInvalidRequest, "it has no name; give it one");
  }
  Tool tool{.name = *name};
  // Templates print it between quotes as it is.
  if (tool.name.empty() || tool.name.size() > kMaxNameBytes ||
      Quoted(tool.name).size() != tool.name.size() + 2) {
    return Error(Reason::kInvalidRequest,
                 "its name cannot be used; give 1 to {} bytes, with no quote, backslash or control "
                 "character",
                 kMaxNameBytes);
  }
  const auto parameters = function.find("parameters");
  if (parameters != function.end() && !parameters->is_null()) {
    tool.parameters_json = parameters->dump();
  }
  tool.strict = function.contains("strict") && function["strict"] == true;
  return tool;
}

}  // namespace

absl::StatusOr<std::string> ToolDefinition(std::string_view name, std::string_view description,
                                           std::string_view parameters_json) {
  if (name.empty()) return Error(Reason::kInvalidRequest, "the tool has no name; give it one");
  std::string function = "\"name\": " + Quoted(name);
  if (!description.empty()) function += ", \"description\": " + Quoted(description);
  if (!parameters_json.empty()) {
    if (!IsJsonObject(parameters_json)) {
      return Error(Reason::kInvalidRequest,
                   "parameters_json is not a JSON object; give a JSON Schema, or leave it empty");
    }
    function.append(", \"parameters\": ").append(parameters_json);
  }
  return R"({"type": "function", "function": {)" + function + "}}";
}

absl::StatusOr<std::vector<Tool>> ReadTools(std::span<const std::string> tools_json) {
  size_t bytes = 0;
  for (const std::string& text : tools_json) bytes += text.size();
  if (tools_json.size() > kMaxTools || bytes > kMaxToolsBytes) {
    return Error(Reason::kInvalidRequest, "there are {} tools in {} bytes; give at most {}, in {}",
                 tools_json.size(), bytes, kMaxTools, kMaxToolsBytes);
  }
  std::vector<Tool> tools;
  std::set<std::string> names;
  for (const std::string& text : tools_json) {
    absl::StatusOr<Tool> tool = ReadTool(text);
    if (!tool.ok()) return WithContext(tool.status(), fmt::format("tools[{}]", tools.size()));
    if (!names.insert(tool->name).second) {
      return Error(Reason::kInvalidRequest, "two tools are named '{}'; rename one", tool->name);
    }
    tools.push_back(*std::move(tool));
  }
  return tools;
}

std::string MakeCallId(std::string_view seed) {
  std::string id;
  for (uint64_t rest = XXH3_64bits(seed.data(), seed.size()); id.size() < kIdLength;
       rest /= kIdCharacters.size()) {
    id += kIdCharacters[rest % kIdCharacters.size()];
  }
  return id;
}

bool IsCallId(std::string_view id) {
  return id.size() == kIdLength && id.find_first_not_of(kIdCharacters) == std::string_view::npos;
}

bool IsJsonObject(std::string_view text) {
  return nlohmann::json::accept(text) && text[text.find_first_not_of(" \t\r\n")] == '{';
}

}  // namespace anelmd
