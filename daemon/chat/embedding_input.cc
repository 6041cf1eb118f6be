#include "daemon/chat/embedding_input.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "daemon/base/units.h"
#include "daemon/chat/prompts.h"
#include "daemon/text/utf8.h"

namespace anelmd {
namespace {

// Real text has about 4 bytes to a token.
constexpr int64_t kBytesWorthReadingPerToken = 32;

absl::Status NoSuchPrompt(const Model& model, const EmbeddingSpec& spec, const std::string& name) {
  std::string names;
  for (const auto& [known, text] : spec.prompts) {
    names += fmt::format("{}'{}'", names.empty() ? "use one of " : ", ", known);
  }
  return Error(Reason::kInvalidRequest, "{} has no prompt named '{:.64}'; {}", model.name(), name,
               names.empty() ? "its files name none, so put any instruction in the text" : names);
}

// Whole characters from one end of a text, at most `bytes` of them.
std::string_view Keep(std::string_view text, size_t bytes, bool from_end) {
  if (text.size() <= bytes) return text;
  size_t edge = from_end ? text.size() - bytes : bytes;
  while (edge > 0 && (text[edge] & 0xC0) == 0x80) --edge;
  return from_end ? text.substr(edge) : text.substr(0, edge);
}

}  // namespace

absl::StatusOr<EmbeddingReader> EmbeddingReader::Create(const Model& model,
                                                        const EmbeddingSpec& spec,
                                                        const std::string& prompt_name,
                                                        bool truncate) {
  EmbeddingReader reader(model, spec, truncate);
  if (const std::string& name = prompt_name.empty() ? spec.default_prompt : prompt_name;
      !name.empty()) {
    const auto found = spec.prompts.find(name);
    if (found == spec.prompts.end()) return NoSuchPrompt(model, spec, name);
    reader.prompt_ = found->second;
  }
  RETURN_IF_ERROR(reader.MeasureFrame());
  return reader;
}

absl::Status EmbeddingReader::MeasureFrame() {
  if (spec_->as_chat) {
    // What two chats end with alike is the template's.
    ASSIGN_OR_RETURN(const auto one, Encode(prompt_, "a"));
    ASSIGN_OR_RETURN(const auto other, Encode(prompt_, "b"));
    const auto differs = std::mismatch(one.rbegin(), one.rend(), other.rbegin(), other.rend());
    frame_.closing = static_cast<int>(differs.first - one.rbegin());
    return absl::OkStatus();
  }
  const Tokenizer& tokenizer = *model_->tokenizer;
  frame_.opening = static_cast<int>(tokenizer.start_tokens().size());
  frame_.closing = static_cast<int>(tokenizer.closing_tokens().size());
  if (spec_->pools_prompt || prompt_.empty()) return absl::OkStatus();
  // The prompt is measured alone, though its last token may merge with the text's first.
  ASSIGN_OR_RETURN(const auto alone, Encode(prompt_, ""));
  const bool closed = !alone.empty() && tokenizer.vocabulary().entries()[alone.back()].special;
  frame_.skipped = static_cast<int>(alone.size()) - (closed ? 1 : 0);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<TokenId>> EmbeddingReader::Encode(const std::string& prompt,
                                                             std::string_view text) const {
  if (spec_->as_chat) {
    std::vector<Message> messages;
    if (!prompt.empty()) messages.push_back({.role = Role::kSystem, .parts = {TextPart{prompt}}});
    messages.push_back({.role = Role::kUser, .parts = {TextPart{std::string(text)}}});
    // With no date of today's, since a text's vector must stay the same.
    ASSIGN_OR_RETURN(Prompt chat, model_->chat_format.Encode(messages, {}, spec_->opens_reply));
    return std::move(chat.tokens);
  }
  std::array parts = {VariableNode{'s', VariableNode::Origin::kOurs, prompt},
                      VariableNode{'s', VariableNode::Origin::kRequest, std::string(text)}};
  ASSIGN_OR_RETURN(const Masking masking, control_tokens_.Mask(parts));
  const Tokenizer& tokenizer = *model_->tokenizer;
  ASSIGN_OR_RETURN(
      std::vector<TokenId> tokens,
      tokenizer.EncodeMasked(parts[0].text + parts[1].text, masking.masks, masking.spelled));
  tokens.insert(tokens.begin(), tokenizer.start_tokens().begin(), tokenizer.start_tokens().end());
  tokens.insert(tokens.end(), tokenizer.closing_tokens().begin(), tokenizer.closing_tokens().end());
  return tokens;
}

absl::StatusOr<EmbeddingInput> EmbeddingReader::ReadText(std::string_view text) const {
  if (!IsValidUtf8(text)) {
    return Error(Reason::kInvalidRequest, "the text is not valid UTF-8; convert it to UTF-8");
  }
  EmbeddingInput input = frame_;
  if (truncate_) {
    const int64_t most =
        std::max(64 * kKiB, kBytesWorthReadingPerToken * model_->spec.context_length);
    input.truncated = std::ssize(text) > most + 3;
    if (input.truncated) text = Keep(text, most, spec_->cuts_start);
  } else {
    RETURN_IF_ERROR(CheckTextSize(*model_, std::ssize(text)));
  }
  ASSIGN_OR_RETURN(input.tokens, Encode(prompt_, text));
  return input;
}

absl::StatusOr<EmbeddingInput> EmbeddingReader::Read(const Input& input) const {
  EmbeddingInput read;
  if (const auto* raw = std::get_if<RawText>(&input)) {
    ASSIGN_OR_RETURN(read, ReadText(raw->text));
  } else if (const auto* tokens = std::get_if<std::vector<TokenId>>(&input)) {
    read.tokens = *tokens;
  } else {
    return Error(Reason::kInvalidRequest,
                 "the input is neither text nor token ids; give one of those");
  }
  RETURN_IF_ERROR(CheckTokens(*model_, read.tokens));
  RETURN_IF_ERROR(Fit(read, model_->spec.context_length));
  return read;
}

absl::Status EmbeddingReader::Fit(EmbeddingInput& input, int context) const {
  const auto count = std::ssize(input.tokens);
  if (count > context) {
    if (!truncate_ || input.opening + input.closing >= context) {
      return Error(Reason::kContextOverflow,
                   "the input has {} tokens, but {} reads {}{}; split it, or ask to truncate it",
                   count, model_->name(), context,
                   context < model_->spec.context_length ? " within the KV budget" : "");
    }
    const auto first =
        input.tokens.begin() + (spec_->cuts_start ? input.opening : context - input.closing);
    input.tokens.erase(first, first + (count - context));
    input.tokens.shrink_to_fit();
    input.truncated = true;
  }
  if (std::ssize(input.tokens) > input.skipped) return absl::OkStatus();
  return Error(Reason::kEmptyPrompt, "the input has no tokens to pool; give some text");
}

}  // namespace anelmd
