#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/chat/reply_form.h"
#include "daemon/text/grammar.h"

namespace anelmd {

// Says which tokens may come next in a reply: it ends a thought at its budget, and holds the answer
// and any tool calls to their grammars. A copy tries tokens out. Not thread-safe, even with a copy.
// The tokenizer and the form must outlive it.
class Guide {
 public:
  // As engine/logits.h has it: an empty one allows every token.
  using Mask = std::vector<uint32_t>;

  struct Rules {
    std::optional<int> thought_budget;
    std::optional<TokenId> forbidden;              // in a free answer
    std::vector<TokenId> line_end, after_thought;  // the tokens of "\n" and of kAfterThought
  };

  // The ways in which what follows the thought may go on.
  struct Branches {
    bool free = true;  // as any text
    std::optional<Matcher> answer;
    std::optional<Matcher> calls;
    std::optional<Matcher> other_text;  // free text, for as long as it might yet be a bare call
  };

  Guide(const Vocabulary& vocabulary, const ReplyForm& form, Rules rules, Branches branches);

  // Both fail with INVALID_CONSTRAINT if a grammar proves too costly, or leads nowhere.
  absl::StatusOr<Mask> Next();
  absl::Status Take(TokenId token);  // one that Next() allowed

 private:
  enum class Phase : uint8_t { kOpening, kThought, kAnswer };

  [[nodiscard]] Mask Only(std::span<const TokenId> tokens) const;
  [[nodiscard]] Mask AllBut(std::span<const TokenId> tokens) const;
  absl::StatusOr<Mask> NextInAnswer();
  absl::Status TakeInAnswer(TokenId token);
  void EndThoughtAtBudget();

  const Vocabulary& vocabulary_;
  const ReplyForm& form_;
  Rules rules_;
  Branches branches_;
  Phase phase_ = Phase::kAnswer;
  int thought_tokens_ = 0;
  std::vector<TokenId> forced_;  // which come next, in order
};

}  // namespace anelmd
