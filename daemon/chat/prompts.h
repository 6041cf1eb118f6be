#pragma once

#include <span>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/chat/requests.h"
#include "daemon/loader/model.h"

// From a caller's input to tokens that a model can take.
namespace anelmd {

int64_t TextBytes(std::span<const Message> messages);
int64_t TextBytes(const TemplateOptions& options);

// Fills in the time, if it is 0.
TemplateOptions AtPresent(TemplateOptions options);

// Without the tools, if the model cannot call them. A reply's plan warns of that, or refuses.
TemplateOptions UsableBy(const Model& model, TemplateOptions options);

// CONTEXT_OVERFLOW, without the seconds that tokenizing would take, for text that is far too long.
absl::Status CheckTextSize(const ModelSummary& model, int64_t bytes);

// A chat that awaits a reply. EMPTY_PROMPT if it has no messages or ends in a blank user message.
absl::StatusOr<Prompt> EncodeChat(const Model& model, std::span<const Message> messages,
                                  const TemplateOptions& options, const Opening& opening = {});

// Any input; none gives no tokens. `start` says that it begins a sequence.
absl::StatusOr<std::vector<TokenId>> EncodeInput(const Model& model, const Input& input,
                                                 bool start);

// An input of any length as the model would read it, for Tokenize.
absl::StatusOr<Prompt> Render(const Model& model, const Input& input, bool add_generation_prompt);

// For Detokenize.
absl::StatusOr<std::string> TextOf(const Model& model, std::span<const TokenId> tokens,
                                   bool keep_special);

// INVALID_REQUEST for an id that the model has no row for.
absl::Status CheckTokens(const ModelSummary& model, std::span<const TokenId> tokens);

// CONTEXT_OVERFLOW, with both numbers, unless `tokens` and `reply_tokens` more fit `context`.
absl::Status CheckFits(const ModelSummary& model, int context, size_t tokens, int reply_tokens);

}  // namespace anelmd
