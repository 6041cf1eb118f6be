#include "daemon/engine/drafter.h"

#include <algorithm>
#include <deque>
#include <optional>

namespace anelmd {
namespace {

constexpr int kShortestRest = 8;
constexpr int kLongestRest = 128;

}  // namespace

struct Drafter::Round final : ReplyListener {
  void OnCached(int /*tokens*/) override {}
  void OnPromptProgress(int /*computed_tokens*/) override {}
  void OnWait(const Progress& /*progress*/) override { current = false; }
  [[nodiscard]] bool Ready() const override { return true; }
  bool Accept(TokenId token) override {
    guesses.push_back(token);
    return current;
  }
  void OnEnd(absl::Status status) override { end = std::move(status); }

  bool current = true;  // the reply has not gone another way, or on without it
  std::deque<TokenId> guesses;
  std::optional<absl::Status> end;
};

Drafter::Drafter(const ReplyRequest& request, Sponsor sponsor, const BackendInfo& target)
    : context_(request.draft),
      backend_(context_->backend()),
      sponsor_(std::move(sponsor)),
      request_{.vocabulary = std::min(request.vocabulary, target.vocab_size),
               .sampling = request.sampling,
               .replied = request.replied,
               .optional = true},
      step_cost_(static_cast<double>(backend_->info().weight_bytes) /
                 static_cast<double>(std::max<int64_t>(target.weight_bytes, 1))),
      next_rest_(kShortestRest),
      unreadable_(std::ranges::max(request.prompt) >= backend_->info().vocab_size) {}

std::shared_ptr<Job> Drafter::NextRound(std::span<const TokenId> tokens, GuessTerms terms) {
  // One failure, as for lack of memory, ends the drafting.
  if (unreadable_ || (round_ != nullptr && !(round_->end && round_->end->ok()))) return nullptr;
  const int length = static_cast<int>(tokens.size());
  terms.most = std::min(terms.most, backend_->info().context - length);
  terms.cost += step_cost_;
  if (terms.most <= 0 || step_cost_ >= 1 || !Guess(1).empty()) return nullptr;

  const int count = WorthGuessing(terms, [this](int /*i*/) { return chance_.value(); });
  const bool caught_up = length - context_->CommonPrefix(tokens) <= kShortBacklog;
  if (count > 0) {
    rest_ = next_rest_ = kShortestRest;
  } else if (rest_ > 0) {
    return nullptr;
  } else if (caught_up) {
    rest_ = next_rest_ = std::min(2 * next_rest_, kLongestRest);
  }

  round_ = std::make_shared<Round>();
  round_->current = caught_up;
  ReplyRequest request = request_;
  request.prompt.assign(tokens.begin(), tokens.end());
  request.max_tokens = std::max(count, 1);
  std::shared_ptr<Job> job = MakeReplyJob(context_, sponsor_, request, round_);
  job_ = job;
  return job;
}

bool Drafter::awaited() const { return round_ != nullptr && round_->current && !round_->end; }

std::vector<TokenId> Drafter::Guess(int most) const {
  if (round_ == nullptr || !round_->current) return {};
  const std::deque<TokenId>& guesses = round_->guesses;
  return {guesses.begin(), guesses.begin() + std::min<ptrdiff_t>(most, std::ssize(guesses))};
}

void Drafter::Append(TokenId token) {
  ++request_.replied;
  unreadable_ = unreadable_ || token >= backend_->info().vocab_size;
  rest_ = std::max(0, rest_ - 1);
  if (round_ == nullptr || !round_->current || round_->guesses.empty()) return;
  round_->current = round_->guesses.front() == token;
  round_->guesses.pop_front();
  chance_.Record(round_->current);
}

void Drafter::Stop() {
  if (const auto job = job_.lock()) job->Cancel();
}

}  // namespace anelmd
