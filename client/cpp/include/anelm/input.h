#pragma once

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace anelm {

using TokenId = int32_t;

enum class Role { kUnknown = 0, kSystem = 1, kUser = 2, kAssistant = 3, kTool = 4 };

// The assistant's request to run a tool.
struct ToolCall {
  std::string id = {};
  std::string name = {};
  std::string arguments_json = {};  // an object, as text, since its keys' order shows in the prompt

  bool operator==(const ToolCall&) const = default;
};

// One entry of a conversation. A control token's spelling in it stays plain text.
struct Message {
  static Message System(std::string text) { return {Role::kSystem, std::move(text)}; }
  static Message User(std::string text) { return {Role::kUser, std::move(text)}; }
  static Message Assistant(std::string text) { return {Role::kAssistant, std::move(text)}; }
  static Message ToolResult(std::string tool_call_id, std::string text) {
    return {.role = Role::kTool, .text = std::move(text), .tool_call_id = std::move(tool_call_id)};
  }
  // Also names the tool, which some templates show.
  static Message ToolResult(const ToolCall& call, std::string text) {
    return {
        .role = Role::kTool, .text = std::move(text), .name = call.name, .tool_call_id = call.id};
  }

  Role role = Role::kUser;
  std::string text = {};
  std::string reasoning = {};  // the assistant's thought, without its markers
  std::vector<ToolCall> tool_calls = {};
  std::string name = {};          // the speaker's or the tool's, for templates that show it
  std::string tool_call_id = {};  // in a tool message, the call that it answers
  std::string id = {};            // set by a session; never sent

  bool operator==(const Message&) const = default;
};

// A function that the prompt offers to the model.
struct Tool {
  std::string name = {};
  std::string description = {};
  std::string parameters_json = {};  // a JSON Schema
  // In place of the three above: a whole OpenAI-style tool object, which the template gets as it
  // is.
  std::string definition_json = {};

  bool operator==(const Tool&) const = default;
};

// What a chat template is given beside the messages.
struct TemplateOptions {
  std::vector<Tool> tools = {};
  std::string variables_json = {};  // an object, such as {"enable_thinking": false}
  // What the template takes for the present. Default: the call's time, or the session's creation.
  std::optional<std::chrono::system_clock::time_point> time = {};

  bool operator==(const TemplateOptions&) const = default;
};

// Messages for the model's chat template. A session takes only the new ones, and no options.
struct Chat {
  std::vector<Message> messages = {};
  TemplateOptions options = {};
};

// Text with no template. A control token's spelling in it is that token.
struct RawText {
  std::string text;
};

// Tokens, used as they are.
struct Tokens {
  std::vector<TokenId> ids;
};

// A gap to fill, for a code model that has the tokens for it.
struct Infill {
  std::string prefix = {};
  std::string suffix = {};
};

// What a model reads. A plain string is one user message to Client::Generate() and to a chat
// session, and raw text everywhere else. All text must be UTF-8.
class Input {
 public:
  using Value = std::variant<std::monostate, std::string, Chat, RawText, Tokens, Infill>;

  // Nothing new, for a session that already holds something to answer or to continue.
  Input() = default;

  // NOLINTBEGIN(google-explicit-constructor): an argument of any of these types is an input.
  Input(const char* text) : value_(std::string(text)) {}
  Input(std::string_view text) : value_(std::string(text)) {}
  Input(std::string text) : value_(std::move(text)) {}
  Input(Message message) : value_(Chat{.messages = {std::move(message)}}) {}
  Input(std::initializer_list<Message> messages) : value_(Chat{.messages = messages}) {}
  Input(std::vector<Message> messages) : value_(Chat{.messages = std::move(messages)}) {}
  Input(Chat chat) : value_(std::move(chat)) {}
  Input(RawText text) : value_(std::move(text)) {}
  Input(Tokens tokens) : value_(std::move(tokens)) {}
  Input(Infill gap) : value_(std::move(gap)) {}
  // NOLINTEND(google-explicit-constructor)

  [[nodiscard]] const Value& value() const { return value_; }

 private:
  Value value_;
};

}  // namespace anelm
