#include "daemon/chat/reply_parser.h"

#include <utility>

namespace anelmd {
namespace {

constexpr std::string_view kSpace = " \t\r\n";

bool IsBlank(std::string_view text) { return text.find_first_not_of(kSpace) == std::string::npos; }

// Some templates open the thought themselves.
bool EndsInOpenThought(const Tokenizer& tokenizer, std::span<const TokenId> prompt, TokenId open) {
  for (; !prompt.empty() && prompt.back() != open; prompt = prompt.first(prompt.size() - 1)) {
    const auto text = tokenizer.Decode(prompt.last(1), /*keep_special=*/true);
    if (!text.ok() || !IsBlank(*text)) return false;
  }
  return !prompt.empty();
}

}  // namespace

ReplyParser::ReplyParser(const Tokenizer& tokenizer, std::span<const TokenId> prompt,
                         const Options& options)
    : thought_open_(tokenizer.Find("<think>")),
      thought_close_(tokenizer.Find("</think>")),
      decoder_(tokenizer, options.chat ? std::span<const TokenId>() : prompt),
      stop_matcher_(options.stop) {
  for (const TokenId token : options.end_tokens) end_tokens_[token];
  for (const std::string& stop : options.stop) {
    const std::optional<TokenId> token = tokenizer.Find(stop);
    if (token && !tokenizer.vocabulary().GivesText(*token)) end_tokens_[*token] = stop;
  }
  if (options.chat && thought_open_ && thought_close_) {
    phase_ = EndsInOpenThought(tokenizer, prompt, *thought_open_) ? Phase::kThoughtStart
                                                                  : Phase::kOpening;
  }
}

bool ReplyParser::Push(TokenId token, ReplyDelta& out) {
  if (const auto end = end_tokens_.find(token); end != end_tokens_.end()) {
    stop_token_ = end->second;
    ended_ = true;
    return false;
  }
  out.tokens.push_back(token);
  const bool thinking = phase_ == Phase::kThoughtStart || phase_ == Phase::kThought;
  if (phase_ == Phase::kOpening && token == thought_open_) {
    held_space_.clear();
    phase_ = Phase::kThoughtStart;
  } else if (thinking && token == thought_close_) {
    Emit(decoder_.Finish(), out);
    held_space_.clear();
    phase_ = Phase::kAnswerStart;
  } else {
    Emit(decoder_.Push(token), out);
  }
  return !stopped();
}

void ReplyParser::Emit(std::string_view text, ReplyDelta& out) {
  if (phase_ == Phase::kThoughtStart || phase_ == Phase::kAnswerStart) {
    // An answer may begin with indentation.
    const size_t first = text.find_first_not_of(phase_ == Phase::kAnswerStart ? "\r\n" : kSpace);
    if (first == std::string::npos) return;
    text.remove_prefix(first);
    phase_ = phase_ == Phase::kThoughtStart ? Phase::kThought : Phase::kAnswer;
  }
  if (phase_ != Phase::kAnswer && IsBlank(text)) {
    held_space_ += text;
  } else if (phase_ == Phase::kThought) {
    const size_t end = text.find_last_not_of(kSpace) + 1;
    out.reasoning += std::exchange(held_space_, text.substr(end));
    out.reasoning += text.substr(0, end);
  } else {
    phase_ = Phase::kAnswer;
    out.text += stop_matcher_.Push(std::exchange(held_space_, {}).append(text));
  }
}

void ReplyParser::Finish(ReplyDelta& out) {
  if (phase_ == Phase::kOpening) phase_ = Phase::kAnswer;
  Emit(decoder_.Finish(), out);
  out.text += stop_matcher_.Finish();
}

}  // namespace anelmd
