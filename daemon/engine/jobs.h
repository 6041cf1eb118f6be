#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "daemon/engine/job.h"
#include "daemon/engine/logits.h"
#include "daemon/engine/sampler.h"

// The kinds of work that the engine does. Every token given must be in the backend's vocabulary,
// and a job's tokens must fit its context.
namespace anelmd {

// What happens between one token of a reply and the next. Called on the engine's thread, so no
// method may block.
class ReplyListener {
 public:
  virtual ~ReplyListener() = default;

  // Before the first step, and again if the count grows.
  virtual void OnCached(int tokens) = 0;
  virtual void OnPromptProgress(int computed_tokens) = 0;
  // The backend is keeping the reply waiting, before its first token or after.
  virtual void OnWait(const Progress& /*progress*/) {}
  // While false, the reply sits out steps. Call Engine::Wake() when that changes.
  [[nodiscard]] virtual bool Ready() const = 0;
  // Whether the tokens that may come next are known yet. Until then the reply sits out steps, and
  // Engine::Wake() must follow. The mask is valid until Accept().
  [[nodiscard]] virtual bool HasMask() { return true; }
  [[nodiscard]] virtual TokenMask Mask() const { return {}; }
  // Before a step: masks will be asked for after these tokens too, for as long as they are chosen.
  virtual void Expect(std::span<const TokenId> /*guesses*/) {}
  // Before Accept(), if the request asks for them.
  virtual void OnLogprobs(const Logprobs& /*place*/) {}
  // Takes the next token, and says whether the reply goes on.
  virtual bool Accept(TokenId token) = 0;
  // After the tokens of a step that checked guesses.
  virtual void OnGuesses(int /*checked*/, int /*right*/) {}
  // The last call.
  virtual void OnEnd(absl::Status status) = 0;
};

struct ReplyRequest {
  std::vector<TokenId> prompt;  // not empty
  int max_tokens = 1;
  int vocabulary = 0;  // ids from here on are padding, and never chosen
  SamplingSettings sampling;
  int replied = 0;        // how many tokens at the end of `prompt` are the reply so far
  bool optional = false;  // see Job
  // Sources of guesses, which change only its speed: the text so far, and a cache of a smaller
  // model on the same engine, whose backend must be alive.
  bool prompt_lookup = false;
  std::shared_ptr<Context> draft;
  std::optional<int> logprobs;  // with this many alternatives
};

std::shared_ptr<Job> MakeReplyJob(std::shared_ptr<Context> context, Sponsor sponsor,
                                  const ReplyRequest& request,
                                  std::shared_ptr<ReplyListener> listener);

struct ScoredTokens {
  std::vector<TokenScore> scores;
  int cached_tokens = 0;
};

// Scores each of `tokens` from index `first`, which is at least 1, and calls `done` once.
std::shared_ptr<Job> MakeScoreJob(std::shared_ptr<Context> context, Sponsor sponsor,
                                  const std::vector<TokenId>& tokens, int first,
                                  std::function<void(absl::StatusOr<ScoredTokens>)> done);

// Computes `tokens` ahead of need, and calls `done` once. See Job for `optional`.
std::shared_ptr<Job> MakePrefillJob(std::shared_ptr<Context> context, Sponsor sponsor,
                                    std::vector<TokenId> tokens, bool optional,
                                    std::function<void(absl::Status)> done);

}  // namespace anelmd
