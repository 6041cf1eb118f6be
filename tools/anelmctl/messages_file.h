#pragma once

#include <string_view>
#include <vector>

#include "anelm/input.h"

namespace anelmctl {

struct MessagesFile {
  anelm::Chat chat;
  bool add_generation_prompt = true;
};

// Reads an OpenAI-style {"messages": [...], "tools": [...]}, or a bare array of messages. Keys
// that do not shape the prompt, such as "model", are ignored. Throws anelm::Error, naming the
// place as in "messages[2].role".
MessagesFile ParseMessages(std::string_view text);

// Reads an array of tools, an object with one as "tools", or a single tool. Each is as OpenAI has
// it, or is a bare name, description and schema, as MCP and Anthropic have it.
std::vector<anelm::Tool> ParseTools(std::string_view text);

// Sets the template variable enable_thinking to false, and keeps the others.
void DisableThinking(anelm::TemplateOptions& options);

}  // namespace anelmctl
