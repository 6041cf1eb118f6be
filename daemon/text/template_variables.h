#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/text/conversation.h"

namespace anelmd {

// How a template wants an assistant's tool calls.
struct ToolCallStyle {
  bool arguments_as_text = false;  // JSON text, and not an object
  bool null_content = false;       // null, and not "", beside calls that come without text
  bool short_ids = false;          // ids of nine letters and digits, and no others
};

// One step of a value written depth first, as AnelmNode describes it.
struct VariableNode {
  enum class Origin : uint8_t {
    kOurs,
    kRequest,
    kReply,      // the text of an assistant's message
    kGenerated,  // the same, where the model wrote it
  };

  char kind = 'n';
  Origin origin = Origin::kOurs;
  std::string text;
};

// The object of variables that transformers gives a template. Every string in it is valid UTF-8.
// INVALID_REQUEST names what is malformed.
absl::StatusOr<std::vector<VariableNode>> MakeTemplateVariables(
    std::span<const Message> messages, const TemplateOptions& options, bool add_generation_prompt,
    const std::map<std::string, std::string>& special_tokens, ToolCallStyle style,
    std::optional<bool> thinking = {});

}  // namespace anelmd
