#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/base/token.h"
#include "daemon/model/description.h"
#include "daemon/text/capabilities.h"
#include "daemon/text/control_tokens.h"
#include "daemon/text/conversation.h"
#include "daemon/text/template_variables.h"
#include "daemon/text/tokenizer.h"

namespace anelmd {

// Where a prompt leaves a model that can think.
enum class Thought : uint8_t { kOver, kMayOpen, kOpen };

struct Prompt {
  std::string text;
  std::vector<TokenId> tokens;
  Thought thought = Thought::kOver;
};

// How one reply begins.
struct Opening {
  std::optional<bool> thinking;  // default: as the template has it
  std::string start;             // of the answer, which rules out a thought
};

// Turns messages into a model's prompt, by its chat template. Immutable and thread-safe.
class ChatFormat {
 public:
  // Never fails: a model whose template is missing or broken can still complete raw text, so
  // Encode() reports those.
  ChatFormat(const TokenizerData& data, std::shared_ptr<const Tokenizer> tokenizer);

  // The text is what transformers renders. So are the ids, unless a message spells a control
  // token: that spelling stays text. Fails with NO_CHAT_TEMPLATE, with TEMPLATE_REJECTED and the
  // template's own words (which may quote a message), with EMPTY_PROMPT for no messages, or with
  // INVALID_REQUEST for malformed JSON or UTF-8.
  [[nodiscard]] absl::StatusOr<Prompt> Encode(std::span<const Message> messages,
                                              const TemplateOptions& options,
                                              bool add_generation_prompt,
                                              const Opening& opening = {}) const;

  // Asks for what belongs between two texts, in which spellings stay text too. CAPABILITY_MISSING
  // if the model lacks the tokens.
  [[nodiscard]] absl::StatusOr<Prompt> EncodeInfill(std::string prefix, std::string suffix) const;

 private:
  struct Template {
    std::string source;
    ToolCallStyle style;
  };

  [[nodiscard]] std::optional<Template> Load(const TokenizerData& data, const char* name) const;

  std::shared_ptr<const Tokenizer> tokenizer_;
  std::map<std::string, std::string> special_tokens_;
  Capabilities capabilities_;
  ControlTokens control_tokens_;
  std::optional<Template> default_;
  std::optional<Template> tool_use_;
};

}  // namespace anelmd
