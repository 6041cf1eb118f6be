#include "daemon/engine/jobs.h"

#include <algorithm>
#include <optional>

#include "daemon/engine/drafter.h"
#include "daemon/engine/prompt_lookup.h"

namespace anelmd {
namespace {

class ReplyJob final : public Job {
 public:
  ReplyJob(std::shared_ptr<Context> context, Sponsor sponsor, const ReplyRequest& request,
           std::shared_ptr<ReplyListener> listener)
      : Job(std::move(context), std::move(sponsor), request.prompt,
            static_cast<int>(request.prompt.size()) - 1, request.optional),
        sampler_(request.sampling, request.prompt, request.replied),
        tokens_left_(request.max_tokens),
        vocabulary_(request.vocabulary),
        logprobs_(request.logprobs),
        replying_(request.replied > 0),
        listener_(std::move(listener)) {
    if (request.prompt_lookup) lookup_.emplace(request.prompt);
    if (request.draft != nullptr) drafter_.emplace(request, this->sponsor(), backend());
  }

 private:
  void Cached(int tokens) override { listener_->OnCached(tokens); }
  void Advanced(int computed_tokens) override {
    if (!replying_) listener_->OnPromptProgress(computed_tokens);
  }
  void Waiting(const Progress& progress) override { listener_->OnWait(progress); }
  [[nodiscard]] bool Ready() const override { return listener_->Ready(); }
  [[nodiscard]] bool CanUseLogits() override { return listener_->HasMask(); }
  [[nodiscard]] bool AwaitsHelper() const override { return drafter_ && drafter_->awaited(); }
  void End(absl::Status status) override {
    if (drafter_) drafter_->Stop();
    listener_->OnEnd(std::move(status));
  }

  // The step gives one token more than it has right guesses.
  [[nodiscard]] GuessTerms WithinReply(GuessTerms terms) const {
    return {std::min(terms.most, tokens_left_ - 1), terms.cost};
  }

  std::vector<TokenId> Guess(GuessTerms terms) override {
    terms = WithinReply(terms);
    std::vector<TokenId> guesses;
    if (drafter_) guesses = drafter_->Guess(terms.most);
    if (guesses.empty() && lookup_) guesses = lookup_->Guess(terms);
    if (!guesses.empty()) listener_->Expect(guesses);
    return guesses;
  }

  void Guessed(int checked, int right) override { listener_->OnGuesses(checked, right); }

  std::shared_ptr<Job> Helper(GuessTerms terms) override {
    terms = WithinReply(terms);
    // What the text suggests is free.
    if (!drafter_ || (lookup_ && lookup_->Guess(terms).size() > 2)) return nullptr;
    return drafter_->NextRound(tokens(), terms);
  }

  absl::Status UseLogits(int position, std::span<const float> logits) override {
    replying_ = true;
    logits = logits.first(std::min(vocabulary_, logits.size()));
    ASSIGN_OR_RETURN(const TokenId token, sampler_.Choose(logits, position + 1, listener_->Mask()));
    if (logprobs_) listener_->OnLogprobs(LogprobsOf(logits, token, *logprobs_));
    if (!listener_->Accept(token) || --tokens_left_ == 0) return absl::OkStatus();
    Append(token);
    if (lookup_) lookup_->Append(token);
    if (drafter_) drafter_->Append(token);
    return absl::OkStatus();
  }

  Sampler sampler_;
  int tokens_left_;
  size_t vocabulary_;
  std::optional<int> logprobs_;
  bool replying_;
  std::shared_ptr<ReplyListener> listener_;
  std::optional<PromptLookup> lookup_;
  std::optional<Drafter> drafter_;
};

class ScoreJob final : public Job {
 public:
  using Done = std::function<void(absl::StatusOr<ScoredTokens>)>;

  // The last token is scored, but nothing follows it, so it is not computed.
  ScoreJob(std::shared_ptr<Context> context, Sponsor sponsor, const std::vector<TokenId>& tokens,
           int first, Done done)
      : Job(std::move(context), std::move(sponsor), {tokens.begin(), tokens.end() - 1}, first - 1),
        last_(tokens.back()),
        done_(std::move(done)) {}

 private:
  absl::Status UseLogits(int position, std::span<const float> logits) override {
    const bool at_end = position + 1 == std::ssize(tokens());
    result_.scores.push_back(ScoreToken(logits, at_end ? last_ : tokens()[position + 1]));
    return absl::OkStatus();
  }

  void Cached(int tokens) override { result_.cached_tokens = tokens; }

  void End(absl::Status status) override {
    if (status.ok()) {
      done_(std::move(result_));
    } else {
      done_(std::move(status));
    }
  }

  TokenId last_;
  Done done_;
  ScoredTokens result_;
};

class PrefillJob final : public Job {
 public:
  using Done = std::function<void(absl::Status)>;

  PrefillJob(std::shared_ptr<Context> context, Sponsor sponsor, std::vector<TokenId> tokens,
             int count, bool optional, Done done)
      : Job(std::move(context), std::move(sponsor), std::move(tokens), count, optional),
        done_(std::move(done)) {}

 private:
  absl::Status UseLogits(int /*position*/, std::span<const float> /*logits*/) override {
    return absl::OkStatus();
  }
  void End(absl::Status status) override { done_(std::move(status)); }

  Done done_;
};

}  // namespace

std::shared_ptr<Job> MakeReplyJob(std::shared_ptr<Context> context, Sponsor sponsor,
                                  const ReplyRequest& request,
                                  std::shared_ptr<ReplyListener> listener) {
  ANELM_CHECK(!request.prompt.empty() && request.max_tokens > 0 && request.vocabulary > 0);
  return std::make_shared<ReplyJob>(std::move(context), std::move(sponsor), request,
                                    std::move(listener));
}

std::shared_ptr<Job> MakeScoreJob(std::shared_ptr<Context> context, Sponsor sponsor,
                                  const std::vector<TokenId>& tokens, int first,
                                  ScoreJob::Done done) {
  ANELM_CHECK(first >= 1 && first < std::ssize(tokens));
  return std::make_shared<ScoreJob>(std::move(context), std::move(sponsor), tokens, first,
                                    std::move(done));
}

std::shared_ptr<Job> MakePrefillJob(std::shared_ptr<Context> context, Sponsor sponsor,
                                    std::vector<TokenId> tokens, bool optional,
                                    PrefillJob::Done done) {
  const int count = static_cast<int>(tokens.size());
  return std::make_shared<PrefillJob>(std::move(context), std::move(sponsor), std::move(tokens),
                                      count, optional, std::move(done));
}

}  // namespace anelmd
