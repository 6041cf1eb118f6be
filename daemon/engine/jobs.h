#pragma once

#include <functional>
#include <memory>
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

  virtual void OnBegin(int cached_tokens) = 0;
  virtual void OnPromptProgress(int computed_tokens) = 0;
  // The backend is keeping the reply waiting, before its first token or after.
  virtual void OnWait(const Progress& /*progress*/) {}
  // While false, the reply sits out steps. Call Engine::Wake() when that changes.
  [[nodiscard]] virtual bool Ready() const = 0;
  // Takes the next token, and says whether the reply goes on.
  virtual bool Accept(TokenId token) = 0;
  // The last call.
  virtual void OnEnd(absl::Status status) = 0;
};

struct ReplyRequest {
  std::vector<TokenId> prompt;  // not empty
  int max_tokens = 1;
  int vocabulary = 0;  // ids from here on are padding, and never chosen
  SamplingSettings sampling;
  int replied = 0;  // how many tokens at the end of `prompt` are the reply so far
};

std::shared_ptr<Job> MakeReplyJob(std::shared_ptr<Context> context, ReplyRequest request,
                                  std::shared_ptr<ReplyListener> listener);

// Scores each of `tokens` from index `first`, which is at least 1, and calls `done` once.
std::shared_ptr<Job> MakeScoreJob(
    std::shared_ptr<Context> context, const std::vector<TokenId>& tokens, int first,
    std::function<void(absl::StatusOr<std::vector<TokenScore>>)> done);

// Computes `tokens` ahead of need, when the device is idle.
std::shared_ptr<Job> MakePrefillJob(std::shared_ptr<Context> context, std::vector<TokenId> tokens);

}  // namespace anelmd
