#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "daemon/chat/guide.h"
#include "daemon/engine/logits.h"

namespace anelmd {

// Carries a Guide's masks to the engine's thread, which never runs a grammar. The request's own
// thread computes them while the model steps, also for the tokens that the step is guessing.
class Steering {
 public:
  // For the engine's thread, as ReplyListener has them. Advance() must follow the last two.
  [[nodiscard]] bool HasMask();
  [[nodiscard]] TokenMask Mask() const;
  void Expect(std::span<const TokenId> guesses);
  void Accept(TokenId token);

  // For the request's thread, always with the same guide: computes every mask that can be. Calls
  // `wake` when the engine has been waiting for one.
  absl::Status Advance(Guide& guide, const std::function<void()>& wake);

 private:
  // The tokens that the guide has not taken: those that were accepted, and then the guesses.
  struct Work {
    std::vector<TokenId> tokens;
    size_t accepted = 0;
  };

  Work TakeWork();
  // Offers the mask that follows `guesses`, which follow the guide's place. False if the reply has
  // gone another way.
  bool Offer(std::span<const TokenId> guesses, Guide::Mask mask, const std::function<void()>& wake);

  mutable absl::Mutex mutex_;
  Work line_ ABSL_GUARDED_BY(mutex_);
  // For the next token, and then for after each guess.
  std::deque<Guide::Mask> masks_ ABSL_GUARDED_BY(mutex_);
  bool awaited_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace anelmd
