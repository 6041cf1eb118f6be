#include "tools/common/chat_json.h"

#include <fmt/core.h>

#include <string>

namespace anelm_tools {
namespace {

using Kind = Json::Kind;

constexpr std::string_view kContentKinds = "a string, null or an array of text parts";

anelm::Role ReadRole(const Field& role) {
  const std::string& name = role.value.text();
  if (name == "system" || name == "developer") return anelm::Role::kSystem;
  if (name == "user") return anelm::Role::kUser;
  if (name == "assistant") return anelm::Role::kAssistant;
  if (name == "tool") return anelm::Role::kTool;
  role.Refuse("system, developer, user, assistant or tool");
}

std::string ReadContent(const Field& content) {
  if (content.absent() || content.value.is(Kind::kString)) return content.StringOrEmpty();
  if (!content.value.is(Kind::kArray)) content.Refuse(kContentKinds);
  std::string text;
  for (const Field& part : content.Items()) {
    part.RequireObject();
    const Field type = part["type"];
    // A part's text is under the name of its type.
    const std::string key = type.absent() ? "text" : type.String();
    if (key != "text" && key != "refusal") type.Refuse(R"("text", the only kind of part)");
    text += part[key].String();
  }
  return text;
}

std::string ReadArguments(const Field& arguments, BrokenArguments broken) {
  if (arguments.value.is(Kind::kObject)) return arguments.value.Dump();
  const bool is_text = arguments.value.is(Kind::kString);
  const std::string& text = arguments.value.text();
  if (arguments.absent() || (is_text && text.empty())) return "{}";
  try {
    if (is_text && Json::Parse(text).is(Kind::kObject)) return text;
  } catch (const anelm::Error& error) {
    if (broken == BrokenArguments::kRefuse) {
      throw FieldError(arguments.path, fmt::format("{}: {}", arguments.path, error.what()));
    }
  }
  if (broken == BrokenArguments::kRefuse) arguments.Refuse("an object, or a string that holds one");
  return Json::Object({{"arguments", arguments.value}}).Dump();
}

anelm::ToolCall ReadToolCall(const Field& call, BrokenArguments broken) {
  call.RequireObject();
  const Field function = call["function"].absent() ? call : call["function"];
  function.RequireObject();
  return {.id = call["id"].StringOrEmpty(),
          .name = function["name"].String(),
          .arguments_json = ReadArguments(function["arguments"], broken)};
}

anelm::Message ReadMessage(const Field& entry, BrokenArguments broken) {
  entry.RequireObject();
  anelm::Message message{.role = ReadRole(entry["role"]),
                         .text = ReadContent(entry["content"]),
                         .reasoning = entry["reasoning_content"].StringOrEmpty(),
                         .name = entry["name"].StringOrEmpty(),
                         .tool_call_id = entry["tool_call_id"].StringOrEmpty()};
  // Some clients have this name for the thought.
  if (message.reasoning.empty() && entry.value["reasoning"].is(Kind::kString)) {
    message.reasoning = entry["reasoning"].String();
  }
  for (const Field& call : entry["tool_calls"].Items()) {
    message.tool_calls.push_back(ReadToolCall(call, broken));
  }
  // Only an assistant may say nothing. Elsewhere, a misspelt key would pass for an empty message.
  if (message.role != anelm::Role::kAssistant && !entry.value.Has("content")) {
    entry["content"].Refuse(kContentKinds);
  }
  return message;
}

}  // namespace

std::vector<anelm::Message> ReadMessages(const Field& messages, BrokenArguments broken) {
  std::vector<anelm::Message> read;
  for (const Field& entry : messages.Items()) read.push_back(ReadMessage(entry, broken));
  return read;
}

}  // namespace anelm_tools
