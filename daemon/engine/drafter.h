#pragma once

#include <memory>
#include <span>
#include <vector>

#include "daemon/engine/guess_terms.h"
#include "daemon/engine/jobs.h"

namespace anelmd {

// Has a small model guess a reply's next tokens, a round at a time. A round is an optional job that
// samples as the reply does, so the scheduler batches, shares out and accounts for it like any
// other. Only the engine's thread uses it.
class Drafter {
 public:
  // A draft model that has more than this to read does so beside the reply, which does not wait.
  static constexpr int kShortBacklog = 32;

  // `request` is the reply's, and has a `draft`. `target` is the reply's backend.
  Drafter(const ReplyRequest& request, Sponsor sponsor, const BackendInfo& target);

  // The next round, if one is due and worth its time. `tokens` are all of the reply's so far.
  std::shared_ptr<Job> NextRound(std::span<const TokenId> tokens, GuessTerms terms);

  // Whether the reply should sit out steps until the round has ended.
  [[nodiscard]] bool awaited() const;

  // At most `most` of the last round's guesses, as far as they still follow on.
  [[nodiscard]] std::vector<TokenId> Guess(int most) const;

  // The reply's next token.
  void Append(TokenId token);

  void Stop();

 private:
  struct Round;

  const std::shared_ptr<Context> context_;
  const std::shared_ptr<Backend> backend_;
  const Sponsor sponsor_;
  ReplyRequest request_;  // for a round, but for its tokens
  // A step reads all of a model's weights, which is most of its time.
  const double step_cost_;
  std::shared_ptr<Round> round_;
  std::weak_ptr<Job> job_;
  Chance chance_{0.75};
  // While guessing does not pay: the tokens until it is tried again, and until the time after that.
  int rest_ = 0;
  int next_rest_;
  bool unreadable_;  // the text has a token that the draft model lacks, which would fail a whole
                     // step
};

}  // namespace anelmd
