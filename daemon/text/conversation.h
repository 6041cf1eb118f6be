#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace anelmd {

enum class Role : uint8_t { kSystem, kUser, kAssistant, kTool };

struct TextPart {
  std::string text;
};

// An assistant's thought, without its markers.
struct ReasoningPart {
  std::string text;
};

struct ToolCallPart {
  std::string id;
  std::string name;
  std::string arguments_json;  // an object
};

using Part = std::variant<TextPart, ReasoningPart, ToolCallPart>;

struct Message {
  std::string id;  // given by a session; templates never see it
  Role role = Role::kUser;
  std::vector<Part> parts;
  std::string name;          // of the speaker or the tool; may be empty
  std::string tool_call_id;  // the call that a tool message answers
  // The model itself wrote it, so markers that show as text, such as <tool_call>, are its tokens.
  bool generated = false;
};

// What a template is given beside the messages.
struct TemplateOptions {
  std::vector<std::string> tools_json;  // each an OpenAI-style tool object
  std::string variables_json;           // empty, or an object such as {"enable_thinking": false}
  int64_t unix_time = 0;                // what the template takes for "now"
};

}  // namespace anelmd
