#include "daemon/chat/prompts.h"

#include <algorithm>
#include <ctime>

#include "daemon/base/units.h"

namespace anelmd {
namespace {

// Real text has about 4 bytes to a token.
constexpr int64_t kMostBytesPerToken = 32;

bool IsBlankText(const Part& part) {
  const auto* text = std::get_if<TextPart>(&part);
  return text != nullptr && IsBlank(text->text);
}

}  // namespace

int64_t TextBytes(std::span<const Message> messages) {
  // An empty message or part is not free.
  constexpr size_t kOverhead = 16;
  size_t bytes = 0;
  for (const Message& message : messages) {
    bytes += kOverhead + message.name.size() + message.tool_call_id.size();
    for (const Part& part : message.parts) {
      bytes += kOverhead;
      if (const auto* text = std::get_if<TextPart>(&part)) bytes += text->text.size();
      if (const auto* thought = std::get_if<ReasoningPart>(&part)) bytes += thought->text.size();
      if (const auto* call = std::get_if<ToolCallPart>(&part)) {
        bytes += call->id.size() + call->name.size() + call->arguments_json.size();
      }
    }
  }
  return static_cast<int64_t>(bytes);
}

int64_t TextBytes(const TemplateOptions& options) {
  size_t bytes = options.variables_json.size();
  for (const std::string& tool : options.tools_json) bytes += tool.size();
  return static_cast<int64_t>(bytes);
}

TemplateOptions AtPresent(TemplateOptions options) {
  if (options.unix_time == 0) options.unix_time = std::time(nullptr);
  return options;
}

TemplateOptions UsableBy(const Model& model, TemplateOptions options) {
  if (!model.capabilities.calls) options.tools_json.clear();
  return options;
}

absl::Status CheckTextSize(const ModelSummary& model, int64_t bytes) {
  const int64_t most = std::max(128 * kKiB, kMostBytesPerToken * model.spec.context_length);
  if (bytes <= most) return absl::OkStatus();
  return Error(Reason::kContextOverflow,
               "the prompt has {} of text, about {} tokens, but {} holds {} tokens; shorten it",
               FormatBytes(bytes), bytes / 4, model.location.name, model.spec.context_length);
}

absl::StatusOr<Prompt> EncodeChat(const Model& model, std::span<const Message> messages,
                                  const TemplateOptions& options, const Opening& opening) {
  if (messages.empty() || (messages.back().role == Role::kUser &&
                           std::ranges::all_of(messages.back().parts, IsBlankText))) {
    return Error(Reason::kEmptyPrompt, "the prompt is empty; give the model something to answer");
  }
  RETURN_IF_ERROR(
      CheckTextSize(model, TextBytes(messages) + TextBytes(options) + std::ssize(opening.start)));
  return model.chat_format.Encode(messages, options, /*add_generation_prompt=*/true, opening);
}

absl::StatusOr<std::vector<TokenId>> EncodeInput(const Model& model, const Input& input,
                                                 bool start) {
  if (const auto* chat = std::get_if<ChatInput>(&input)) {
    ASSIGN_OR_RETURN(
        Prompt prompt,
        EncodeChat(model, chat->messages, AtPresent(chat->options.value_or(TemplateOptions{}))));
    return std::move(prompt.tokens);
  }
  if (const auto* gap = std::get_if<InfillInput>(&input)) {
    RETURN_IF_ERROR(CheckTextSize(model, std::ssize(gap->prefix) + std::ssize(gap->suffix)));
    ASSIGN_OR_RETURN(Prompt prompt, model.chat_format.EncodeInfill(gap->prefix, gap->suffix));
    return std::move(prompt.tokens);
  }
  if (const auto* raw = std::get_if<RawText>(&input); raw != nullptr && !raw->text.empty()) {
    RETURN_IF_ERROR(CheckTextSize(model, std::ssize(raw->text)));
    return model.tokenizer->Encode(raw->text, start);
  }
  if (const auto* tokens = std::get_if<std::vector<TokenId>>(&input)) return *tokens;
  return std::vector<TokenId>();
}

absl::StatusOr<Prompt> Render(const Model& model, const Input& input, bool add_generation_prompt) {
  if (const auto* chat = std::get_if<ChatInput>(&input)) {
    return model.chat_format.Encode(chat->messages,
                                    AtPresent(chat->options.value_or(TemplateOptions{})),
                                    add_generation_prompt);
  }
  if (const auto* gap = std::get_if<InfillInput>(&input)) {
    return model.chat_format.EncodeInfill(gap->prefix, gap->suffix);
  }
  Prompt prompt;
  if (const auto* raw = std::get_if<RawText>(&input)) {
    prompt.text = raw->text;
    ASSIGN_OR_RETURN(prompt.tokens, model.tokenizer->Encode(raw->text, /*start=*/true));
  } else if (const auto* tokens = std::get_if<std::vector<TokenId>>(&input)) {
    prompt.tokens = *tokens;
    ASSIGN_OR_RETURN(prompt.text, TextOf(model, *tokens, /*keep_special=*/true));
  } else {
    return Error(Reason::kInvalidRequest, "there is no input; give messages, text or token ids");
  }
  return prompt;
}

absl::StatusOr<std::string> TextOf(const Model& model, std::span<const TokenId> tokens,
                                   bool keep_special) {
  // One id may stand for hundreds of bytes, so a request's own size is no bound.
  constexpr size_t kMaxTokens = size_t{1} << 20;
  if (tokens.size() > kMaxTokens) {
    return Error(Reason::kInvalidRequest, "there are {} token ids; send at most {} at a time",
                 tokens.size(), kMaxTokens);
  }
  return model.tokenizer->Decode(tokens, keep_special);
}

absl::Status CheckTokens(const ModelSummary& model, std::span<const TokenId> tokens) {
  for (const TokenId token : tokens) {
    if (token < 0 || token >= model.spec.vocab_size) {
      return Error(Reason::kInvalidRequest,
                   "the input holds token {}, but {} has only ids 0 to {}; leave it out", token,
                   model.location.name, model.spec.vocab_size - 1);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckFits(const ModelSummary& model, int context, size_t tokens, int reply_tokens) {
  if (static_cast<int64_t>(tokens) + reply_tokens <= context) return absl::OkStatus();
  const bool budget_bound = context < model.spec.context_length;
  return Error(Reason::kContextOverflow,
               "the prompt has {} tokens, but {} holds {}{}{}; shorten it, or {}", tokens,
               model.location.name, context, budget_bound ? " within the KV budget" : "",
               reply_tokens > 0 ? ", reply included" : "",
               budget_bound ? "raise --kv-budget" : "pick a model with a longer context");
}

}  // namespace anelmd
