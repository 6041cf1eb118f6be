#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/chat/requests.h"
#include "daemon/text/stop_matcher.h"
#include "daemon/text/stream_decoder.h"
#include "daemon/text/tokenizer.h"

namespace anelmd {

// Turns a reply's tokens into its thought and its answer, and finds where it ends.
// Not thread-safe. The tokenizer must outlive it.
class ReplyParser {
 public:
  struct Options {
    // A chat's reply stands alone and may begin with a thought. Any other continues its prompt.
    bool chat = false;
    std::vector<TokenId> end_tokens;
    std::vector<std::string> stop;
  };

  ReplyParser(const Tokenizer& tokenizer, std::span<const TokenId> prompt, const Options& options);

  // Adds what `token` brings to `out`. False if the reply is over.
  bool Push(TokenId token, ReplyDelta& out);

  // Adds what was held back. Call it once, at the end.
  void Finish(ReplyDelta& out);

  // Whether an end token or a stop string has come, and the string.
  [[nodiscard]] bool stopped() const { return ended_ || stop_matcher_.matched().has_value(); }
  [[nodiscard]] std::string stop() const { return stop_matcher_.matched().value_or(stop_token_); }

 private:
  // The white space around a thought is the template's, and is left out.
  enum class Phase : uint8_t { kOpening, kThoughtStart, kThought, kAnswerStart, kAnswer };

  void Emit(std::string_view text, ReplyDelta& out);

  // With the stop string that spells each, if any: a special token gives no text to match.
  std::map<TokenId, std::string> end_tokens_;
  std::optional<TokenId> thought_open_, thought_close_;
  StreamDecoder decoder_;
  StopMatcher stop_matcher_;
  Phase phase_ = Phase::kAnswer;
  std::string held_space_;
  bool ended_ = false;
  std::string stop_token_;
};

}  // namespace anelmd
