#include <fmt/core.h>

#include <set>
#include <string>
#include <utility>

#include "tools/common/chat_json.h"
#include "tools/gateway/openai/request_fields.h"
#include "tools/gateway/openai/requests.h"

namespace anelm_gateway {
namespace {

using Kind = Json::Kind;

constexpr int32_t kLowEffortTokens = 512;
constexpr int32_t kMediumEffortTokens = 4096;

// These change what the answer must be, so they cannot be ignored as other fields are.
void RefuseWhatWeLack(const Field& root) {
  if (!root["functions"].Items().empty()) {
    throw FieldError("functions", "`functions` is an older form; send `tools` in its place");
  }
  for (const Field& modality : root["modalities"].Items()) {
    if (modality.String() != "text") modality.Refuse(R"("text")");
  }
}

std::string FunctionName(const Field& tool) {
  tool.RequireObject();
  if (!tool["type"].absent() && tool["type"].String() != "function") {
    tool["type"].Refuse(R"("function", the only kind of tool)");
  }
  tool["function"].RequireObject();
  return tool["function"]["name"].String();
}

// The template prints this, so a null that a client sends for "none" is left out.
std::string DefinitionOf(const Field& tool) {
  Json function = Json::Object({});
  const Json& given = tool.value["function"];
  for (size_t i = 0; i < given.keys().size(); ++i) {
    const std::string& key = given.keys()[i];
    const bool known =
        key == "name" || key == "description" || key == "parameters" || key == "strict";
    if (known && !given.items()[i].is(Kind::kNull)) function.Set(key, given.items()[i]);
  }
  if (function.Has("parameters")) tool["function"]["parameters"].RequireObject();
  return Json::Object({{"type", "function"}, {"function", function}}).Dump();
}

anelm::ToolChoice ReadMode(const Field& mode) {
  if (mode.absent() || mode.value.text() == "auto") return anelm::ToolChoice::kAuto;
  if (mode.value.text() == "none") return anelm::ToolChoice::kNone;
  if (mode.value.text() == "required") return anelm::ToolChoice::kRequired;
  mode.Refuse(R"(auto, none, required or {"type": "function", "function": {"name": NAME}})");
}

void ReadTools(const Field& root, anelm::TemplateOptions& prompt, anelm::ToolUse& use) {
  const Field choice = root["tool_choice"];
  const bool narrows = choice.value["type"].text() == "allowed_tools";
  std::set<std::string> allowed;
  anelm::ToolUse asked = {.single_call = !root["parallel_tool_calls"].Bool().value_or(true)};
  if (narrows) {
    asked.choice = ReadMode(choice["allowed_tools"]["mode"]);
    for (const Field& tool : choice["allowed_tools"]["tools"].Items()) {
      allowed.insert(FunctionName(tool));
    }
  } else if (choice.value.is(Kind::kObject)) {
    asked.choice = anelm::ToolChoice::kRequired;
    asked.name = FunctionName(choice);
  } else {
    asked.choice = ReadMode(choice);
  }
  asked.drop_if_unsupported = asked.choice == anelm::ToolChoice::kNone;

  bool can_choose = false;
  for (const Field& tool : root["tools"].Items()) {
    const std::string name = FunctionName(tool);
    if (narrows && !allowed.contains(name)) continue;
    prompt.tools.push_back({.definition_json = DefinitionOf(tool)});
    can_choose = can_choose || asked.name.empty() || asked.name == name;
  }
  if (can_choose) {
    use = std::move(asked);
  } else if (asked.choice == anelm::ToolChoice::kRequired) {
    throw FieldError(choice.path, "tool_choice asks for a tool that `tools` lacks; add it there");
  }
}

anelm::Reasoning ReadEffort(const Field& field) {
  const std::string effort = field.StringOrEmpty();
  if (effort.empty()) return {};
  if (effort == "none" || effort == "minimal") return {.enabled = false};
  if (effort == "low") return {.enabled = true, .budget_tokens = kLowEffortTokens};
  if (effort == "medium") return {.enabled = true, .budget_tokens = kMediumEffortTokens};
  if (effort == "high" || effort == "xhigh" || effort == "max") return {.enabled = true};
  field.Refuse("none, minimal, low, medium, high, xhigh or max");
}

// Takes the last message off the chat, and gives its text.
std::string TakeReplyStart(anelm::Chat& chat) {
  anelm::Message last = std::move(chat.messages.back());
  chat.messages.pop_back();
  if (last.role != anelm::Role::kAssistant || !last.tool_calls.empty()) {
    throw FieldError(
        "continue_final_message",
        "continue_final_message needs a last message of the assistant's, with no call");
  }
  return std::move(last.text);
}

}  // namespace

CompletionRequest ParseChatRequest(std::string_view body) {
  CompletionRequest request;
  ReadBody(body, [&request](const Field& root) {
    RefuseWhatWeLack(root);
    anelm::GenerateOptions& options = request.options;
    anelm::Chat chat = {ReadMessages(root["messages"], anelm_tools::BrokenArguments::kWrap)};
    if (chat.messages.empty()) root["messages"].Refuse("an array of at least one message");
    ReadTools(root, chat.options, options.tool_use);
    if (const Field variables = root["chat_template_kwargs"]; !variables.absent()) {
      chat.options.variables_json = variables.ObjectText();
    }
    if (root["continue_final_message"].Bool().value_or(false)) {
      options.reply_start = TakeReplyStart(chat);
    }
    request.prompts.emplace_back(std::move(chat));

    ReadCompletionOptions(root, kNoTokenLimit, request);
    options.reasoning = ReadEffort(root["reasoning_effort"]);
    const int64_t alternatives = root["top_logprobs"].Whole(0, kMaxAlternatives).value_or(0);
    if (root["logprobs"].Bool().value_or(alternatives > 0)) {
      options.logprobs = static_cast<int32_t>(alternatives);
    }
  });
  return request;
}

}  // namespace anelm_gateway
