#include "daemon/chat/reply.h"

#include <optional>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/cleanup/cleanup.h"
#include "absl/synchronization/mutex.h"

namespace anelmd {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMaxBacklogTokens = 256;

// Carries a reply from the engine's thread to the caller's.
class Mailbox final : public ReplyListener {
 public:
  struct News {
    std::optional<int> computed_tokens;
    std::optional<Progress> wait;
    ReplyDelta delta;
    std::optional<absl::Status> end;
  };

  explicit Mailbox(ReplyParser& parser) : parser_(&parser) {}

  void OnBegin(int cached_tokens) override { cached_tokens_ = cached_tokens; }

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

  bool Accept(TokenId token) override {
    const absl::MutexLock lock(&mutex_);
    news_.wait.reset();
    last_token_ = Clock::now();
    if (!first_token_) first_token_ = last_token_;
    return parser_ != nullptr && parser_->Push(token, news_.delta);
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
    reply.prompt_time = first_token_.value_or(Clock::now()) - start_;
    reply.generation_time = last_token_ - first_token_.value_or(last_token_);
  }

 private:
  bool HasNews() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return news_.computed_tokens || news_.wait || !news_.delta.empty() || news_.end;
  }

  mutable absl::Mutex mutex_;
  ReplyParser* parser_ ABSL_GUARDED_BY(mutex_);
  News news_ ABSL_GUARDED_BY(mutex_);
  int cached_tokens_ = 0;
  const Clock::time_point start_ = Clock::now();
  std::optional<Clock::time_point> first_token_;
  Clock::time_point last_token_;
};

}  // namespace

absl::StatusOr<Reply> StreamReply(Engine& engine, std::shared_ptr<Context> context,
                                  ReplyRequest request, ReplyParser& parser, const ReplySink& sink,
                                  const Cancellation& cancellation,
                                  const Cancellation& interruption) {
  const int64_t prompt_tokens = std::ssize(request.prompt);
  const auto mailbox = std::make_shared<Mailbox>(parser);
  const std::shared_ptr<Job> job = MakeReplyJob(std::move(context), std::move(request), mailbox);
  const auto stop_job = [&] { engine.Cancel(*job); };
  const OnCancel on_cancel(cancellation, stop_job);
  const OnCancel on_interrupt(interruption, stop_job);
  // In case the sink throws.
  const absl::Cleanup abandon = [&] {
    mailbox->DetachParser();
    stop_job();
  };
  engine.Submit(job);

  Reply reply;
  for (bool ended = false; !ended;) {
    Mailbox::News news = mailbox->Take();
    if (news.delta.tokens.size() >= kMaxBacklogTokens) engine.Wake();
    ended = news.end.has_value();
    if (ended) {
      RETURN_IF_ERROR(cancellation.Check());
      if (ReasonOf(*news.end) == Reason::kCancelled && interruption.cancelled()) {
        reply.finish_reason = FinishReason::kInterrupted;
      } else {
        RETURN_IF_ERROR(*news.end);
      }
      parser.Finish(news.delta);
    }
    if (!news.delta.empty()) {
      reply.whole.Append(news.delta);
      sink.delta(news.delta);
    } else if (!ended && news.computed_tokens) {
      sink.progress({Progress::Stage::kReadingPrompt, *news.computed_tokens, prompt_tokens});
    }
    if (!ended && news.wait) sink.progress(*news.wait);
  }
  RETURN_IF_ERROR(cancellation.Check());
  if (parser.stopped()) reply.finish_reason = FinishReason::kStop;
  reply.stop = parser.stop();
  mailbox->Describe(reply);
  return reply;
}

}  // namespace anelmd
