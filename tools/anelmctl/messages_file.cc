#include "tools/anelmctl/messages_file.h"

#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/json.h"
#include "tools/common/chat_json.h"

namespace anelmctl {
namespace {

using anelm_tools::Field;
using Kind = Json::Kind;

anelm::Tool ReadTool(const Field& tool) {
  tool.RequireObject();
  if (const Field function = tool["function"]; !function.absent()) {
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
  const Field list{document.is(Kind::kArray) ? document : document["tools"], "tools"};
  if (list.absent()) {
    throw BadInput(R"(no tools; write [{"name": "weather", "parameters": {"type": "object"}}])");
  }
  const std::vector<Field> entries = list.Items();
  std::vector<anelm::Tool> tools;
  tools.reserve(entries.size());
  for (const Field& entry : entries) tools.push_back(ReadTool(entry));
  return tools;
}

MessagesFile ParseMessages(std::string_view text) {
  const Json document = Json::Parse(text);
  const Field root{document, ""};
  const Field messages =
      document.is(Json::Kind::kArray) ? Field{document, "messages"} : root["messages"];
  if (messages.absent()) {
    throw BadInput(R"(no messages; write {"messages": [{"role": "user", "content": "Hi"}]})");
  }

  MessagesFile file;
  file.chat.messages = ReadMessages(messages, anelm_tools::BrokenArguments::kRefuse);
  for (const Field& tool : root["tools"].Items()) {
    file.chat.options.tools.push_back({.definition_json = tool.ObjectText()});
  }
  if (const Field variables = root["chat_template_kwargs"]; !variables.absent()) {
    file.chat.options.variables_json = variables.ObjectText();
  }
  file.add_generation_prompt = root["add_generation_prompt"].Bool().value_or(true);
  return file;
}

void DisableThinking(anelm::TemplateOptions& options) {
  Json variables = Json::Parse(options.variables_json.empty() ? "{}" : options.variables_json);
  variables.Set("enable_thinking", false);
  options.variables_json = variables.Dump();
}

}  // namespace anelmctl
