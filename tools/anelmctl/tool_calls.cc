#include "tools/anelmctl/tool_calls.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/json.h"
#include "tools/anelmctl/render.h"

namespace anelmctl {

std::vector<anelm::ToolCall> AwaitedCalls(const std::vector<anelm::Message>& messages) {
  std::vector<anelm::ToolCall> calls;
  for (const anelm::Message& message : messages) {
    if (message.role != anelm::Role::kTool) {
      calls = message.tool_calls;
    } else if (!calls.empty()) {
      // A result that names no call answers the first.
      const auto named = std::ranges::find(calls, message.tool_call_id, &anelm::ToolCall::id);
      calls.erase(named == calls.end() ? calls.begin() : named);
    }
  }
  return calls;
}

std::vector<anelm::Message> ResultMessages(const std::vector<anelm::ToolCall>& calls,
                                           const std::vector<std::string>& results) {
  if (calls.empty()) {
    throw BadInput("no tool call is waiting for a result; give the text as the prompt");
  }
  if (calls.size() != results.size()) {
    std::string names;
    for (const anelm::ToolCall& call : calls) names += (names.empty() ? "" : ", ") + call.name;
    throw BadInput(fmt::format("{} for {} ({}); give one for each, in that order",
                               Counted(std::ssize(results), "result"),
                               Counted(std::ssize(calls), "waiting call"), OneLine(names)));
  }
  std::vector<anelm::Message> messages;
  messages.reserve(calls.size());
  for (const anelm::ToolCall& call : calls) {
    messages.push_back(anelm::Message::ToolResult(call, results[messages.size()]));
    messages.back().name = call.name;
  }
  return messages;
}

std::optional<std::string> CallLine(const anelm::ToolCall& call) {
  try {
    const Json arguments = Json::Parse(call.arguments_json);
    return Json::Object({{"id", call.id}, {"name", call.name}, {"arguments", arguments}}).Dump();
  } catch (const anelm::Error&) {
    return std::nullopt;
  }
}

}  // namespace anelmctl
