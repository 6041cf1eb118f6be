#include "daemon/text/template_variables.h"

#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>
#include <utility>

#include "daemon/text/ordered_json.h"
#include "daemon/text/tools.h"
#include "daemon/text/utf8.h"

namespace anelmd {
namespace {

using Json = nlohmann::json;
using Origin = VariableNode::Origin;
using Nodes = std::vector<VariableNode>;

// Appends a JSON text's nodes. Unlike a document, they keep keys in order and integers whole.
class JsonReader final : public nlohmann::json_sax<Json> {
 public:
  explicit JsonReader(Nodes& nodes) : nodes_(&nodes) {}

  [[nodiscard]] const std::string& problem() const { return problem_; }
  [[nodiscard]] const std::vector<std::string>& outer_keys() const { return outer_keys_; }

  bool null() override { return Add('n'); }
  bool boolean(bool value) override { return Add(value ? 't' : 'f'); }
  bool number_integer(int64_t value) override { return Add('#', std::to_string(value)); }
  bool number_unsigned(uint64_t value) override { return Add('#', std::to_string(value)); }
  bool number_float(double /*value*/, const std::string& text) override { return Add('#', text); }
  bool string(std::string& text) override { return Add('s', text); }
  bool binary(Json::binary_t& /*bytes*/) override { return false; }
  bool key(std::string& text) override {
    if (depth_ == 1) outer_keys_.push_back(text);
    return Add('s', text);
  }
  bool start_object(size_t /*size*/) override { return Open('{'); }
  bool end_object() override { return Close(); }
  bool start_array(size_t /*size*/) override { return Open('['); }
  bool end_array() override { return Close(); }
  bool parse_error(size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    problem_ = fmt::format("the JSON is malformed at byte {}", position);
    return false;
  }

 private:
  bool Add(char kind, std::string text = {}) {
    if (depth_ == 0) {
      problem_ = "the JSON is not an object";
      return false;
    }
    nodes_->push_back({kind, Origin::kRequest, std::move(text)});
    return true;
  }

  bool Open(char kind) {
    if (depth_ == 0 && kind != '{') return Add(kind);
    if (++depth_ <= kMaxJsonDepth) return Add(kind);
    problem_ = fmt::format("the JSON is nested more than {} deep", kMaxJsonDepth);
    return false;
  }

  bool Close() {
    Add(')');
    --depth_;
    return true;
  }

  Nodes* nodes_;
  int depth_ = 0;
  std::string problem_;
  std::vector<std::string> outer_keys_;
};

// Returns the object's keys.
absl::StatusOr<std::vector<std::string>> AddObject(std::string_view json, std::string_view what,
                                                   Nodes& nodes) {
  JsonReader reader(nodes);
  if (!Json::sax_parse(json, &reader)) {
    return Error(Reason::kInvalidRequest, "{}: {}; send one JSON object", what, reader.problem());
  }
  return reader.outer_keys();
}

void AddKey(std::string key, char kind, Nodes& nodes) {
  nodes.push_back({'s', Origin::kOurs, std::move(key)});
  nodes.push_back({kind});
}

void AddText(std::string key, std::string text, Origin origin, Nodes& nodes) {
  nodes.push_back({'s', Origin::kOurs, std::move(key)});
  nodes.push_back({'s', origin, std::move(text)});
}

const char* NameOf(Role role) {
  switch (role) {
    case Role::kSystem:
      return "system";
    case Role::kAssistant:
      return "assistant";
    case Role::kTool:
      return "tool";
    case Role::kUser:
      break;
  }
  return "user";
}

// A history may come from another model, with that one's ids.
std::string IdIn(ToolCallStyle style, const std::string& id) {
  return style.short_ids && !IsCallId(id) ? MakeCallId(id) : id;
}

absl::Status AddToolCall(const ToolCallPart& call, ToolCallStyle style, Nodes& nodes) {
  nodes.push_back({'{'});
  if (!call.id.empty()) AddText("id", IdIn(style, call.id), Origin::kRequest, nodes);
  AddText("type", "function", Origin::kOurs, nodes);
  AddKey("function", '{', nodes);
  AddText("name", call.name, Origin::kRequest, nodes);
  nodes.push_back({'s', Origin::kOurs, "arguments"});
  const size_t before = nodes.size();
  const std::string arguments = call.arguments_json.empty() ? "{}" : call.arguments_json;
  RETURN_IF_ERROR(AddObject(arguments, "a tool call's arguments", nodes).status());
  if (style.arguments_as_text) {
    nodes.resize(before);
    nodes.push_back({'s', Origin::kRequest, arguments});
  }
  nodes.insert(nodes.end(), 2, {')'});
  return absl::OkStatus();
}

absl::Status AddMessage(const Message& message, ToolCallStyle style, Nodes& nodes) {
  std::string text;
  std::optional<std::string> reasoning;
  std::vector<const ToolCallPart*> calls;
  for (const Part& part : message.parts) {
    if (const auto* said = std::get_if<TextPart>(&part)) {
      text += said->text;
    } else if (const auto* thought = std::get_if<ReasoningPart>(&part)) {
      if (!reasoning) reasoning.emplace();
      *reasoning += thought->text;
    } else {
      calls.push_back(&std::get<ToolCallPart>(part));
    }
  }

  const size_t first = nodes.size();
  nodes.push_back({'{'});
  // transformers gives a thought under both names, with this one first.
  if (reasoning) AddText("thinking", *reasoning, Origin::kRequest, nodes);
  AddText("role", NameOf(message.role), Origin::kOurs, nodes);
  if (text.empty() && !calls.empty() && style.null_content) {
    AddKey("content", 'n', nodes);
  } else {
    Origin origin = message.role == Role::kAssistant ? Origin::kReply : Origin::kRequest;
    if (message.generated) origin = Origin::kGenerated;
    AddText("content", std::move(text), origin, nodes);
  }
  if (reasoning) AddText("reasoning_content", *reasoning, Origin::kRequest, nodes);
  if (!message.name.empty()) AddText("name", message.name, Origin::kRequest, nodes);
  if (!message.tool_call_id.empty()) {
    AddText("tool_call_id", IdIn(style, message.tool_call_id), Origin::kRequest, nodes);
  }
  // Some templates take an empty list for a call.
  if (!calls.empty()) {
    AddKey("tool_calls", '[', nodes);
    for (const ToolCallPart* call : calls) RETURN_IF_ERROR(AddToolCall(*call, style, nodes));
    nodes.push_back({')'});
  }
  nodes.push_back({')'});
  for (const VariableNode& node : std::span(nodes).subspan(first)) {
    if (!IsValidUtf8(node.text)) {
      return Error(Reason::kInvalidRequest, "the text is not valid UTF-8; convert it to UTF-8");
    }
  }
  return absl::OkStatus();
}

absl::Status AddVariables(std::string_view json, Nodes& nodes) {
  Nodes object;
  ASSIGN_OR_RETURN(const auto names, AddObject(json, "the template variables", object));
  for (const std::string& name : names) {
    if (name == "messages" || name == "tools" || name == "add_generation_prompt") {
      return Error(Reason::kInvalidRequest,
                   "the template variable '{}' comes from the request itself; leave it out", name);
    }
  }
  nodes.insert(nodes.end(), object.begin() + 1, object.end() - 1);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<VariableNode>> MakeTemplateVariables(
    std::span<const Message> messages, const TemplateOptions& options, bool add_generation_prompt,
    const std::map<std::string, std::string>& special_tokens, ToolCallStyle style,
    std::optional<bool> thinking) {
  // Of two values with one name, the later counts.
  Nodes nodes = {{'{'}};
  for (const auto& [name, spelling] : special_tokens) {
    if (IsValidUtf8(name) && IsValidUtf8(spelling)) AddText(name, spelling, Origin::kOurs, nodes);
  }
  AddKey("documents", 'n', nodes);
  if (!options.variables_json.empty()) RETURN_IF_ERROR(AddVariables(options.variables_json, nodes));
  if (thinking) AddKey("enable_thinking", *thinking ? 't' : 'f', nodes);
  AddKey("add_generation_prompt", add_generation_prompt ? 't' : 'f', nodes);

  // Some templates take an empty list for tools being on.
  AddKey("tools", options.tools_json.empty() ? 'n' : '[', nodes);
  for (size_t i = 0; i < options.tools_json.size(); ++i) {
    RETURN_IF_ERROR(
        AddObject(options.tools_json[i], fmt::format("tool {}", i + 1), nodes).status());
  }
  if (!options.tools_json.empty()) nodes.push_back({')'});

  AddKey("messages", '[', nodes);
  for (size_t i = 0; i < messages.size(); ++i) {
    if (const absl::Status status = AddMessage(messages[i], style, nodes); !status.ok()) {
      return WithContext(status, fmt::format("message {}", i + 1));
    }
  }
  nodes.insert(nodes.end(), 2, {')'});
  return nodes;
}

}  // namespace anelmd
