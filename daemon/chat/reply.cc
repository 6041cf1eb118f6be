#include "daemon/chat/reply.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/cleanup/cleanup.h"
#include "absl/synchronization/mutex.h"
#include "daemon/chat/steering.h"

namespace anelmd {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMaxBacklogTokens = 256;

// Carries a reply from the engine's thread to the caller's.
class Mailbox final : public ReplyListener {
 public:
  struct News {
    std::optional<int> cached_tokens;
    std::optional<int> computed_tokens;
    std::optional<Progress> wait;
    ReplyDelta delta;
    std::vector<Logprobs> logprobs;
    std::optional<absl::Status> end;
    bool guessing = false;
  };

  Mailbox(ReplyParser& parser, bool guided) : parser_(&parser) {
    if (guided) steering.emplace();
  }

  std::optional<Steering> steering;

  void OnCached(int tokens) override {
    const absl::MutexLock lock(&mutex_);
    if (!first_token_) news_.cached_tokens = cached_tokens_ = tokens;
  }

  void OnPromptProgress(int computed_tokens) override {
    const absl::MutexLock lock(&mutex_);
    news_.computed_tokens = computed_tokens;
    news_.wait.reset();
  }

  void OnWait(const Progress& progress) override {
    const absl::MutexLock lock(&mutex_);
    news_.wait = progress;
  }

  [[nodiscard]] bool Ready() const override {
    const absl::MutexLock lock(&mutex_);
    return news_.delta.tokens.size() < kMaxBacklogTokens;
  }

  bool HasMask() override { return !steering || steering->HasMask(); }
  [[nodiscard]] TokenMask Mask() const override {
    return steering ? steering->Mask() : TokenMask();
  }

  void Expect(std::span<const TokenId> guesses) override {
    if (!steering) return;
    steering->Expect(guesses);
    const absl::MutexLock lock(&mutex_);
    news_.guessing = true;
  }

  void OnLogprobs(const Logprobs& place) override { place_ = place; }

  bool Accept(TokenId token) override {
    const absl::MutexLock lock(&mutex_);
    news_.wait.reset();
    last_token_ = Clock::now();
    if (!first_token_) first_token_ = last_token_;
    ReplyDelta& delta = news_.delta;
    const bool goes_on = parser_ != nullptr && parser_->Push(token, delta);
    if (place_ && news_.logprobs.size() < delta.tokens.size()) news_.logprobs.push_back(*place_);
    if (goes_on && steering) steering->Accept(token);
    return goes_on;
  }

  void OnGuesses(int checked, int right) override {
    guessed_tokens_ += checked;
    accepted_guesses_ += right;
  }

  void OnEnd(absl::Status status) override {
    const absl::MutexLock lock(&mutex_);
    news_.end = std::move(status);
  }

  News Take() {
    const absl::MutexLock lock(&mutex_);
    mutex_.Await(absl::Condition(this, &Mailbox::HasNews));
    return std::exchange(news_, {});
  }

  void DetachParser() {
    const absl::MutexLock lock(&mutex_);
    parser_ = nullptr;
  }

  // Once the end has been taken.
  void Describe(Reply& reply) const {
    reply.cached_tokens = cached_tokens_;
    reply.guessed_tokens = guessed_tokens_;
    reply.accepted_guesses = accepted_guesses_;
    reply.prompt_time = first_token_.value_or(Clock::now()) - start_;
    reply.generation_time = last_token_ - first_token_.value_or(last_token_);
  }

 private:
  bool HasNews() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return news_.cached_tokens || news_.computed_tokens || news_.wait || !news_.delta.empty() ||
           news_.end || news_.guessing;
  }

  mutable absl::Mutex mutex_;
  ReplyParser* parser_ ABSL_GUARDED_BY(mutex_);
  News news_ ABSL_GUARDED_BY(mutex_);
  std::optional<Logprobs> place_;
  int cached_tokens_ = 0;
  int guessed_tokens_ = 0;
  int accepted_guesses_ = 0;
  const Clock::time_point start_ = Clock::now();
  std::optional<Clock::time_point> first_token_;
  Clock::time_point last_token_;
};

PlaceLogprobs WithPieces(const Logprobs& place, const Vocabulary& vocabulary) {
  const auto spell = [&](const TokenLogprob& one) {
    return PieceLogprob{one.token, vocabulary.entries()[one.token].bytes, one.logprob};
  };
  PlaceLogprobs spelled{spell(place.chosen), std::vector<PieceLogprob>(place.top.size())};
  std::ranges::transform(place.top, spelled.top.begin(), spell);
  return spelled;
}

// One reply, which a job computes for as long as it stays in one place.
struct Stream {
  Route& route;
  const ReplyRequest& request;
  Guide* const guide;
  const ReplySink& sink;
  const Cancellation& cancellation;
  const Cancellation& interruption;
  const std::shared_ptr<Mailbox> mailbox;
  Reply reply;
  bool started = false;
  const Engine* const first_engine = &route.engine();

  [[nodiscard]] int generated() const { return static_cast<int>(reply.whole.tokens.size()); }

  void Send(const ReplyDelta& delta) {
    if (delta.empty()) return;
    reply.whole.Append(delta);
    sink.delta(delta);
  }

  [[nodiscard]] ReplyRequest Remainder() const {
    ReplyRequest rest = request;
    rest.prompt.insert(rest.prompt.end(), reply.whole.tokens.begin(), reply.whole.tokens.end());
    rest.replied = generated();
    if (&route.engine() != first_engine) rest.draft = nullptr;
    rest.max_tokens = std::min(request.max_tokens - generated(),
                               route.context_tokens() - static_cast<int>(rest.prompt.size()));
    return rest;
  }

  absl::Status Steer() {
    if (guide == nullptr) return absl::OkStatus();
    return mailbox->steering->Advance(*guide, [&] { route.engine().Wake(); });
  }

  // Gives the status that the job ended with.
  absl::Status RunJob() {
    Engine& engine = route.engine();
    const std::shared_ptr<Job> job =
        MakeReplyJob(route.context(), route.sponsor(), Remainder(), mailbox);
    const auto stop_job = [&] { engine.Cancel(*job); };
    const OnCancel on_cancel(cancellation, stop_job);
    const OnCancel on_interrupt(interruption, stop_job);
    const absl::Cleanup abandon = stop_job;  // in case the sink throws
    engine.Submit(job);
    RETURN_IF_ERROR(Steer());
    for (;;) {
      Mailbox::News news = mailbox->Take();
      // First, since the step in hand needs it and sending may block.
      if (!news.end && (news.guessing || !news.delta.empty())) RETURN_IF_ERROR(Steer());
      if (news.delta.tokens.size() >= kMaxBacklogTokens) engine.Wake();
      if (news.end) RETURN_IF_ERROR(cancellation.Check());
      if (news.cached_tokens && !std::exchange(started, true) && sink.start) {
        sink.start(
            {route.model().name(), static_cast<int>(request.prompt.size()), *news.cached_tokens});
      }
      for (const Logprobs& place : news.logprobs) {
        news.delta.logprobs.push_back(WithPieces(place, route.model().tokenizer->vocabulary()));
      }
      Send(news.delta);
      if (news.end) return *news.end;
      if (news.delta.empty() && news.computed_tokens) {
        sink.progress(
            {Progress::Stage::kReadingPrompt, *news.computed_tokens, std::ssize(request.prompt)});
      }
      if (news.wait) sink.progress(*news.wait);
    }
  }

  bool Interrupted() {
    if (!interruption.cancelled()) return false;
    reply.finish_reason = FinishReason::kInterrupted;
    return true;
  }

  // Whether the reply goes on, in another place, after a job that ended with `end`.
  absl::StatusOr<bool> MovesOn(const absl::Status& end, const ReplyParser& parser) {
    RETURN_IF_ERROR(cancellation.Check());
    if (ReasonOf(end) == Reason::kCancelled && Interrupted()) return false;
    if (end.ok()) {
      if (parser.stopped() || generated() >= request.max_tokens) return false;
      if (route.Outgrow(sink.progress)) return true;
      reply.context_full = !Interrupted();
      return false;
    }
    const absl::Status moved = route.Recover(end, sink.progress);
    if (ReasonOf(moved) == Reason::kCancelled && Interrupted()) return false;
    reply.context_full = ReasonOf(moved) == Reason::kContextOverflow && generated() > 0;
    if (reply.context_full) return false;
    RETURN_IF_ERROR(moved);
    return true;
  }
};

}  // namespace

absl::StatusOr<Reply> StreamReply(Route& route, const ReplyRequest& request, ReplyParser& parser,
                                  Guide* guide, const ReplySink& sink,
                                  const Cancellation& cancellation,
                                  const Cancellation& interruption) {
  Stream stream{route,
                request,
                guide,
                sink,
                cancellation,
                interruption,
                std::make_shared<Mailbox>(parser, guide != nullptr)};
  const absl::Cleanup detach = [&] { stream.mailbox->DetachParser(); };
  for (bool goes_on = true; goes_on;) {
    ASSIGN_OR_RETURN(goes_on, stream.MovesOn(stream.RunJob(), parser));
  }
  ReplyDelta last;
  parser.Finish(last);
  stream.Send(last);
  RETURN_IF_ERROR(cancellation.Check());

  Reply& reply = stream.reply;
  if (parser.stopped()) {
    reply.finish_reason = parser.calls() > 0 ? FinishReason::kToolCalls : FinishReason::kStop;
    reply.context_full = false;
  }
  reply.stop = parser.stop();
  stream.mailbox->Describe(reply);
  return std::move(reply);
}

}  // namespace anelmd
