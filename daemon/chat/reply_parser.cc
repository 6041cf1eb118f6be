#include "daemon/chat/reply_parser.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace anelmd {

ReplyParser::ReplyParser(const Tokenizer& tokenizer, std::span<const TokenId> prompt,
                         const ReplyForm& form)
    : form_(form),
      decoder_(tokenizer, form.continues ? prompt : std::span<const TokenId>()),
      stop_matcher_(form.stop),
      call_reader_(form.call_id_seed),
      may_be_bare_call_(form.calls && !form.calls->needs_marker()) {
  for (const TokenId token : form.end_tokens) end_tokens_[token];
  for (const std::string& stop : form.stop) {
    const std::optional<TokenId> token = tokenizer.Find(stop);
    if (token && !tokenizer.vocabulary().GivesText(*token)) end_tokens_[*token] = stop;
  }
  if (form.thought == Thought::kMayOpen) phase_ = Phase::kOpening;
  if (form.thought == Thought::kOpen) phase_ = Phase::kThoughtStart;
}

bool ReplyParser::Push(TokenId token, ReplyDelta& out) {
  if (const auto end = end_tokens_.find(token); end != end_tokens_.end()) {
    stop_token_ = end->second;
    ended_ = true;
    return false;
  }
  out.tokens.push_back(token);
  if (phase_ == Phase::kOpening && token == form_.thought_open) {
    held_.clear();
    phase_ = Phase::kThoughtStart;
    ++reasoning_tokens_;
    return true;
  }
  if (phase_ == Phase::kOpening && form_.exact) phase_ = Phase::kAnswer;
  if (thinking()) ++reasoning_tokens_;

  if (thinking() && token == form_.thought_close) {
    Emit(decoder_.Finish(), out);
    held_.clear();
    gap_left_ = form_.exact ? kAfterThought.size() : std::string::npos;
    phase_ = Phase::kAfterThought;
  } else if (BeginsCalls(token)) {
    Emit(decoder_.Finish(), out);
    out.text += HoldSpace(stop_matcher_.Finish());
    held_.clear();
    phase_ = Phase::kCalls;
  } else {
    Emit(decoder_.Push(token), out);
  }
  return !stopped();
}

bool ReplyParser::BeginsCalls(TokenId token) const {
  if (!form_.calls || token != form_.calls->marker() || thinking()) return false;
  return form_.calls->needs_marker() || (may_be_bare_call_ && held_.empty());
}

void ReplyParser::Emit(std::string_view text, ReplyDelta& out) {
  if (thinking()) return Think(text, out);
  if (phase_ == Phase::kCalls) return call_reader_.Push(text, out);
  if (phase_ == Phase::kOpening) {
    held_ += text;
    if (!IsBlank(text)) OpenAnswer(out);
    return;
  }
  if (phase_ == Phase::kAfterThought) {
    // An answer may begin with indentation.
    const size_t gap = std::min({text.find_first_not_of("\r\n"), text.size(), gap_left_});
    gap_left_ -= gap;
    text.remove_prefix(gap);
    if (text.empty()) return;
  }
  phase_ = Phase::kAnswer;
  Answer(text, out);
}

void ReplyParser::OpenAnswer(ReplyDelta& out) {
  phase_ = Phase::kAnswer;
  Answer(std::exchange(held_, {}), out);
}

void ReplyParser::Think(std::string_view text, ReplyDelta& out) {
  if (phase_ == Phase::kThoughtStart) {
    if (IsBlank(text)) return;
    text.remove_prefix(text.find_first_not_of(kBlanks));
    phase_ = Phase::kThought;
  }
  out.reasoning += HoldSpace(text);
}

void ReplyParser::Answer(std::string_view text, ReplyDelta& out) {
  if (may_be_bare_call_) {
    const CallSyntax::Start start = form_.calls->Classify(held_ += text);
    if (start == CallSyntax::Start::kUndecided) return;
    may_be_bare_call_ = false;
    if (start == CallSyntax::Start::kCall) phase_ = Phase::kCalls;
    Emit(std::exchange(held_, {}), out);
  } else if (form_.calls && form_.calls->needs_marker()) {
    // Stop strings see it all, so white space is held back after them.
    out.text += HoldSpace(stop_matcher_.Push(text));
  } else {
    out.text += stop_matcher_.Push(std::exchange(held_, {}).append(text));
  }
}

std::string ReplyParser::HoldSpace(std::string_view text) {
  if (IsBlank(text)) {
    held_ += text;
    return {};
  }
  const size_t end = text.find_last_not_of(kBlanks) + 1;
  return std::exchange(held_, text.substr(end)).append(text.substr(0, end));
}

void ReplyParser::Finish(ReplyDelta& out) {
  may_be_bare_call_ = false;
  if (phase_ == Phase::kOpening) OpenAnswer(out);
  Emit(decoder_.Finish(), out);
  if (phase_ == Phase::kAnswer) out.text += std::exchange(held_, {}) + stop_matcher_.Finish();
}

}  // namespace anelmd
