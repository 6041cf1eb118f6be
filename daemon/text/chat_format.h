#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/base/token.h"
#include "daemon/model/description.h"
#include "daemon/text/conversation.h"
#include "daemon/text/tokenizer.h"

namespace anelmd {

struct Prompt {
  std::string text;
  std::vector<TokenId> tokens;
};

// Turns messages into a model's prompt, by its chat template. Immutable and thread-safe.
class ChatFormat {
 public:
  // Never fails: a model whose template is missing or broken can still complete raw text, so
  // Encode() reports those.
  ChatFormat(const TokenizerData& data, std::shared_ptr<const Tokenizer> tokenizer);

  [[nodiscard]] bool has_template() const;

  // The text is what transformers renders. So are the ids, unless a message spells a control
  // token: that spelling stays text. Fails with NO_CHAT_TEMPLATE, with TEMPLATE_REJECTED and the
  // template's own words, or with INVALID_REQUEST for malformed JSON.
  [[nodiscard]] absl::StatusOr<Prompt> Encode(std::span<const Message> messages,
                                              const TemplateOptions& options,
                                              bool add_generation_prompt) const;
};

}  // namespace anelmd
