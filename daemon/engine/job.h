#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "daemon/base/progress.h"
#include "daemon/base/status.h"
#include "daemon/base/token.h"
#include "daemon/engine/context.h"
#include "daemon/engine/guess_terms.h"
#include "daemon/engine/shares.h"

namespace anelmd {

// Work for the engine: bring a context up to some tokens, and use the logits of the last few.
// The virtual methods run on the engine's thread, and must never block.
class Job {
 public:
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  // For Engine::Cancel(). Any thread may call it.
  void Cancel() { cancelled_ = true; }

 protected:
  // Positions from `logits_from` on need logits. A job that is `optional` gives way to any other on
  // its context, and never pushes another's cache out. The context's backend must be alive, and
  // then stays so until the job is destroyed.
  Job(std::shared_ptr<Context> context, Sponsor sponsor, std::vector<TokenId> tokens,
      int logits_from, bool optional = false)
      : backend_(context->backend()),
        context_(std::move(context)),
        sponsor_(std::move(sponsor)),
        tokens_(std::move(tokens)),
        logits_from_(logits_from),
        optional_(optional) {}

  // The job ends once all its tokens are computed, so UseLogits() calls this to go on.
  void Append(TokenId token) { tokens_.push_back(token); }

  [[nodiscard]] std::span<const TokenId> tokens() const { return tokens_; }
  [[nodiscard]] const BackendInfo& backend() const { return backend_->info(); }
  [[nodiscard]] const Sponsor& sponsor() const { return sponsor_; }

 private:
  friend class Scheduler;

  // How many of its tokens it did not have to compute: before the first step, and again if more
  // come from another job that is reading the same prompt.
  virtual void Cached(int /*tokens*/) {}
  // After a step that left some of its tokens waiting.
  virtual void Advanced(int /*computed_tokens*/) {}
  // While it sits out steps because its backend is not prepared, whenever there is news.
  virtual void Waiting(const Progress& /*progress*/) {}
  // While false, it sits out steps. Call Engine::Wake() when that changes.
  [[nodiscard]] virtual bool Ready() const { return true; }
  // While false, its next logits are kept for it, and it sits out steps. Call Engine::Wake() when
  // that changes.
  [[nodiscard]] virtual bool CanUseLogits() { return true; }
  // If true, UseLogits() is given final hidden states in their place.
  [[nodiscard]] virtual bool WantsHidden() const { return false; }
  // Once for each position that needs logits, in order. They are finite.
  virtual absl::Status UseLogits(int position, std::span<const float> logits) = 0;
  // Before a step that would compute only its last token: guesses at those that it will append. For
  // as long as they prove right, that step gives the logits after them too.
  virtual std::vector<TokenId> Guess(GuessTerms /*terms*/) { return {}; }
  virtual void Guessed(int /*checked*/, int /*right*/) {}
  // After such a step: a job to add, which will make its next guesses.
  virtual std::shared_ptr<Job> Helper(GuessTerms /*terms*/) { return nullptr; }
  // While true, it sits out steps so that its helper can finish.
  [[nodiscard]] virtual bool AwaitsHelper() const { return false; }
  // The last call.
  virtual void End(absl::Status status) = 0;

  const std::shared_ptr<Backend> backend_;
  const std::shared_ptr<Context> context_;
  const Sponsor sponsor_;
  std::vector<TokenId> tokens_;
  int logits_from_;
  const bool optional_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace anelmd
