#include "tools/anelmctl/messages_file.h"

#include <fmt/core.h>

#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/json.h"
#include "tools/anelmctl/render.h"

namespace anelmctl {
namespace {

using Kind = Json::Kind;

// A value, with the way to it for error messages.
struct Place {
  const Json& value;
  std::string path;

  Place operator[](std::string_view key) const {
    return {value[key], fmt::format("{}{}{}", path, path.empty() ? "" : ".", key)};
  }

  [[nodiscard]] bool absent() const { return value.is(Kind::kNull); }

  [[noreturn]] void Refuse(std::string_view wanted) const {
    if (absent()) throw BadInput(fmt::format("{} is missing; it must be {}", path, wanted));
    const std::string found = value.Dump();
    const std::string_view shown = Clip(found, 40);
    throw BadInput(fmt::format("{} must be {}, not {}{}", path, wanted, shown,
                               shown.size() < found.size() ? "..." : ""));
  }

  void RequireObject() const {
    if (!value.is(Kind::kObject)) Refuse("an object");
  }

  [[nodiscard]] std::string String() const {
    if (!value.is(Kind::kString)) Refuse("a string");
    return value.text();
  }

  [[nodiscard]] std::string StringOrEmpty() const { return absent() ? "" : String(); }

  // None if the value is absent.
  [[nodiscard]] std::vector<Place> Items() const {
    if (!absent() && !value.is(Kind::kArray)) Refuse("an array");
    std::vector<Place> items;
    for (const Json& item : value.items()) {
      items.push_back({item, fmt::format("{}[{}]", path, items.size())});
    }
    return items;
  }
};

anelm::Role ReadRole(const Place& role) {
  using anelm::Role;
  if (role.value.text() == "developer") return Role::kSystem;
  for (const Role known : {Role::kSystem, Role::kUser, Role::kAssistant, Role::kTool}) {
    if (role.value.text() == NameOf(known)) return known;
  }
  role.Refuse("system, developer, user, assistant or tool");
}

std::string ReadContent(const Place& content) {
  if (content.absent() || content.value.is(Kind::kString)) return content.StringOrEmpty();
  if (!content.value.is(Kind::kArray)) content.Refuse("a string, null or an array of text parts");
  std::string text;
  for (const Place& part : content.Items()) {
    part.RequireObject();
    const Place type = part["type"];
    if (!type.absent() && type.String() != "text") type.Refuse(R"("text", the only kind of part)");
    text += part["text"].String();
  }
  return text;
}

std::string ReadArguments(const Place& arguments) {
  if (arguments.value.is(Kind::kObject)) return arguments.value.Dump();
  const bool is_text = arguments.value.is(Kind::kString);
  const std::string& text = arguments.value.text();
  if (arguments.absent() || (is_text && text.empty())) return "{}";
  try {
    if (is_text && Json::Parse(text).is(Kind::kObject)) return text;
  } catch (const anelm::Error& error) {
    throw BadInput(fmt::format("{}: {}", arguments.path, error.what()));
  }
  arguments.Refuse("an object, or a string that holds one");
}

anelm::ToolCall ReadToolCall(const Place& call) {
  call.RequireObject();
  const Place function = call["function"].absent() ? call : call["function"];
  function.RequireObject();
  return {.id = call["id"].StringOrEmpty(),
          .name = function["name"].String(),
          .arguments_json = ReadArguments(function["arguments"])};
}

anelm::Message ReadMessage(const Place& entry) {
  entry.RequireObject();
  anelm::Message message{.role = ReadRole(entry["role"]),
                         .text = ReadContent(entry["content"]),
                         .reasoning = entry["reasoning_content"].StringOrEmpty(),
                         .name = entry["name"].StringOrEmpty(),
                         .tool_call_id = entry["tool_call_id"].StringOrEmpty()};
  for (const Place& call : entry["tool_calls"].Items()) {
    message.tool_calls.push_back(ReadToolCall(call));
  }
  // Only an assistant may say nothing. Elsewhere, a misspelt key would pass for an empty message.
  if (message.role != anelm::Role::kAssistant && !entry.value.Has("content")) {
    entry["content"].Refuse("a string, null or an array of text parts");
  }
  return message;
}

anelm::Tool ReadTool(const Place& tool) {
  tool.RequireObject();
  if (const Place function = tool["function"]; !function.absent()) {
    function.RequireObject();
    if (!function["name"].value.is(Kind::kString)) function["name"].Refuse("a string");
    return {.definition_json = tool.value.Dump()};
  }
  Json function = Json::Object({{"name", tool["name"].String()}});
  if (!tool["description"].absent()) function.Set("description", tool["description"].String());
  for (const std::string_view key : {"parameters", "input_schema", "inputSchema"}) {
    if (tool[key].absent()) continue;
    tool[key].RequireObject();
    function.Set("parameters", tool[key].value);
  }
  if (!tool["strict"].absent()) function.Set("strict", tool["strict"].value);
  return {.definition_json = Json::Object({{"type", "function"}, {"function", function}}).Dump()};
}

}  // namespace

std::vector<anelm::Tool> ParseTools(std::string_view text) {
  const Json document = Json::Parse(text);
  if (document.Has("name") || document.Has("function")) return {ReadTool({document, ""})};
  const Place list{document.is(Kind::kArray) ? document : document["tools"], "tools"};
  if (list.absent()) {
    throw BadInput(R"(no tools; write [{"name": "weather", "parameters": {"type": "object"}}])");
  }
  const std::vector<Place> entries = list.Items();
  std::vector<anelm::Tool> tools;
  tools.reserve(entries.size());
  for (const Place& entry : entries) tools.push_back(ReadTool(entry));
  return tools;
}

MessagesFile ParseMessages(std::string_view text) {
  const Json document = Json::Parse(text);
  const Place root{document, ""};
  const Place messages = document.is(Kind::kArray) ? Place{document, "messages"} : root["messages"];
  if (messages.absent()) {
    throw BadInput(R"(no messages; write {"messages": [{"role": "user", "content": "Hi"}]})");
  }

  MessagesFile file;
  for (const Place& entry : messages.Items()) file.chat.messages.push_back(ReadMessage(entry));
  for (const Place& tool : root["tools"].Items()) {
    tool.RequireObject();
    file.chat.options.tools.push_back({.definition_json = tool.value.Dump()});
  }
  if (const Place variables = root["chat_template_kwargs"]; !variables.absent()) {
    variables.RequireObject();
    file.chat.options.variables_json = variables.value.Dump();
  }
  if (const Place flag = root["add_generation_prompt"]; !flag.absent()) {
    if (!flag.value.is(Kind::kBool)) flag.Refuse("true or false");
    file.add_generation_prompt = flag.value.text() == "true";
  }
  return file;
}

void DisableThinking(anelm::TemplateOptions& options) {
  Json variables = Json::Parse(options.variables_json.empty() ? "{}" : options.variables_json);
  variables.Set("enable_thinking", false);
  options.variables_json = variables.Dump();
}

}  // namespace anelmctl
