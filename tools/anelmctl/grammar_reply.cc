// The options that shape what a reply says: its form, its tool calls and its thought.

#include <variant>

#include "tools/anelmctl/grammar.h"
#include "tools/anelmctl/values.h"

namespace anelmctl {
namespace {

constexpr char kFormGroup[] = "The answer's form (the model does not see it, so ask for it too)";
constexpr char kToolGroup[] = "Tools";
constexpr char kThoughtGroup[] = "Thinking (the thought goes to standard error)";

void AddConstraints(Syntax command) {
  Arguments& arguments = command.arguments();
  anelm::Constraint& constraint = arguments.generate.constraint;
  const auto add_choice = [&](const std::string& text) {
    if (!std::holds_alternative<anelm::Choices>(constraint)) constraint = anelm::Choices{};
    std::get<anelm::Choices>(constraint).texts.push_back(text);
  };
  std::vector<Option> kinds = {
      command.Text("--schema", "FILE", arguments.schema,
                   "JSON that fits this JSON Schema, which may also be given in place"),
      command.Flag("--json-object", "Any JSON object", [&] { constraint = anelm::JsonObject{}; }),
      command.Value("--regex", "PATTERN", "Text that matches this as a whole",
                    [&](const std::string& text) { constraint = anelm::Regex{text}; }),
      command.Value("--choice", "TEXT", "One of these texts; give it for each", add_choice)
          .Repeated(),
      command.Text("--grammar", "FILE", arguments.grammar_file, "Text of this Lark grammar")};
  for (size_t i = 0; i < kinds.size(); ++i) {
    kinds[i].Group(kFormGroup);
    for (size_t earlier = 0; earlier < i; ++earlier) kinds[i].Excludes(kinds[earlier]);
  }
}

std::vector<Option> AddToolUse(Syntax command) {
  using anelm::ToolChoice;
  anelm::ToolUse& use = command.arguments().generate.tool_use;
  const Option tools = AddTools(command);
  const Option choice = command.Choice(
      "--tool-choice", std::vector{ToolChoice::kAuto, ToolChoice::kNone, ToolChoice::kRequired},
      use.choice, "Whether the reply calls tools (default: auto)");
  std::vector<Option> options = {
      tools,
      choice,
      command.Text("--call", "NAME", use.name, "Call this tool, once").Excludes(choice),
      command.Flag("--single-call", use.single_call, "Make at most one call"),
      command.Flag("--strict-tools", use.strict,
                   "Refuse a tool whose schema cannot be wholly enforced"),
      command.Flag("--drop-tools", use.drop_if_unsupported,
                   "Leave the tools out if the model takes none")};
  for (Option& option : options) option.Group(kToolGroup);
  return options;
}

std::vector<Option> AddThinking(Syntax command) {
  anelm::Reasoning& reasoning = command.arguments().generate.reasoning;
  Option on = command.Flag("--think", "Think first, if the model can (default: as the model does)",
                           [&] { reasoning.enabled = true; });
  Option budget = command.Value(
      "--think-budget", "N", "End the thought after N tokens",
      [&](const std::string& text) { reasoning.budget_tokens = ParseWhole<int32_t>(text, 0); });
  Option off = command.Flag("--no-think", "Answer at once", [&] { reasoning.enabled = false; });
  off.Excludes(on).Excludes(budget);
  return {on.Group(kThoughtGroup), budget.Group(kThoughtGroup), off.Group(kThoughtGroup)};
}

}  // namespace

Option AddTools(Syntax command) {
  return command.Text("--tools", "FILE", command.arguments().tools_file,
                      "The tools that the model may call, as JSON");
}

std::vector<Option> AddReplyShape(Syntax command) {
  anelm::GenerateOptions& options = command.arguments().generate;
  command.Value("--logprobs", "N", "Give each token's log-probability, with N alternatives",
                [&](const std::string& text) { options.logprobs = ParseWhole<int32_t>(text, 0); });
  AddConstraints(command);
  std::vector<Option> for_chats = {
      command.Text("--reply-start", "TEXT", options.reply_start, "Begin the answer with this")};
  for (const std::vector<Option>& group : {AddToolUse(command), AddThinking(command)}) {
    for_chats.insert(for_chats.end(), group.begin(), group.end());
  }
  return for_chats;
}

std::vector<Option> AddResults(Syntax command) {
  std::vector<TextOrFile>& results = command.arguments().results;
  Option text = command.Value("--result", "TEXT", "A waiting call's result; give it for each",
                              [&](const std::string& value) { results.push_back({value, false}); });
  Option file = command.Value("--result-file", "FILE", "The same, from a file; - is standard input",
                              [&](const std::string& value) { results.push_back({value, true}); });
  // The parser reads all of one flag before the next, which would lose their order.
  file.Excludes(text);
  return {text.Repeated().Group(kToolGroup), file.Repeated().Group(kToolGroup)};
}

}  // namespace anelmctl
