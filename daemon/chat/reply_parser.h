#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "daemon/chat/call_reader.h"
#include "daemon/chat/reply_form.h"
#include "daemon/chat/requests.h"
#include "daemon/text/stop_matcher.h"
#include "daemon/text/stream_decoder.h"
#include "daemon/text/tokenizer.h"

namespace anelmd {

// Turns a reply's tokens into its thought, its answer and its tool calls, and finds where it ends.
// How the text is cut into tokens changes none of them. Not thread-safe. The tokenizer and the form
// must outlive it.
class ReplyParser {
 public:
  ReplyParser(const Tokenizer& tokenizer, std::span<const TokenId> prompt, const ReplyForm& form);

  // Adds what `token` brings to `out`. False if the reply is over.
  bool Push(TokenId token, ReplyDelta& out);

  // Adds what was held back. Call it once, at the end.
  void Finish(ReplyDelta& out);

  // Whether an end token or a stop string has come, and the string.
  [[nodiscard]] bool stopped() const { return ended_ || stop_matcher_.matched().has_value(); }
  [[nodiscard]] std::string stop() const { return stop_matcher_.matched().value_or(stop_token_); }

  [[nodiscard]] int calls() const { return call_reader_.count(); }
  [[nodiscard]] int reasoning_tokens() const { return reasoning_tokens_; }

 private:
  // The white space around a thought, and before calls, is the template's, and is left out.
  enum class Phase : uint8_t { kOpening, kThoughtStart, kThought, kAfterThought, kAnswer, kCalls };

  [[nodiscard]] bool thinking() const {
    return phase_ == Phase::kThoughtStart || phase_ == Phase::kThought;
  }
  [[nodiscard]] bool BeginsCalls(TokenId token) const;
  void Emit(std::string_view text, ReplyDelta& out);
  // No thought came, so what was held for one begins the answer.
  void OpenAnswer(ReplyDelta& out);
  void Think(std::string_view text, ReplyDelta& out);
  void Answer(std::string_view text, ReplyDelta& out);
  // Holds back the white space at the end of `text`, and gives the rest with what was held before.
  std::string HoldSpace(std::string_view text);

  const ReplyForm& form_;
  // With the stop string that spells each, if any: a special token gives no text to match.
  std::map<TokenId, std::string> end_tokens_;
  StreamDecoder decoder_;
  StopMatcher stop_matcher_;
  CallReader call_reader_;
  Phase phase_ = Phase::kAnswer;
  bool may_be_bare_call_;
  std::string held_;
  size_t gap_left_ = 0;  // the most line ends that are still the thought's
  int reasoning_tokens_ = 0;
  bool ended_ = false;
  std::string stop_token_;
};

}  // namespace anelmd
