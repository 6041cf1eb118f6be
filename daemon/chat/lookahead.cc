#include "daemon/chat/lookahead.h"

#include <future>
#include <utility>

#include "daemon/chat/prompts.h"
#include "daemon/chat/transcript_edits.h"
#include "daemon/engine/jobs.h"

namespace anelmd {
namespace {

std::optional<Snapshots::Order> OrderFor(const SessionInfo& session, const Route& route,
                                         const std::vector<TokenId>& tokens) {
  if (!session.persistent) return std::nullopt;
  return Snapshots::Order{session.id,
                          session.ended,
                          tokens,
                          route.context(),
                          route.placement().backend,
                          &route.engine(),
                          Snapshots::Fingerprint(route)};
}

}  // namespace

absl::StatusOr<std::vector<TokenId>> TokensAhead(const Model& model, SessionKind kind,
                                                 const Transcript& transcript,
                                                 std::optional<bool> thinking) {
  if (kind == SessionKind::kTokens) return transcript.tokens;
  const TemplateOptions options = UsableBy(model, transcript.options);
  RETURN_IF_ERROR(CheckTextSize(model, TextBytes(transcript.messages) + TextBytes(options)));
  const bool awaits = AwaitsReply(transcript);
  std::vector<Message> messages = transcript.messages;
  if (!awaits) messages.push_back({.role = Role::kUser, .parts = {TextPart{"?"}}});
  auto ahead = model.chat_format.Encode(messages, options, awaits, {thinking});
  // A strict template wants a tool's result next.
  if (!ahead.ok() && !awaits && !transcript.messages.empty()) {
    auto so_far = model.chat_format.Encode(transcript.messages, options, false);
    if (so_far.ok()) return std::move(so_far->tokens);
  }
  RETURN_IF_ERROR(ahead.status());
  return std::move(ahead->tokens);
}

Lookahead::~Lookahead() {
  const auto done = [this] { return ended_ == started_; };
  const absl::MutexLock lock(&mutex_);
  for (const auto& [session, work] : latest_) Cancel(work);
  mutex_.Await(absl::Condition(&done));
}

void Lookahead::Cancel(const Work& work) {
  if (const auto job = work.job.lock()) work.engine->Cancel(*job);
}

void Lookahead::Start(const SessionInfo& session, const Route& route, Priority priority,
                      std::vector<TokenId> tokens) {
  // If they are of no use, the next turn will say why.
  if (!CheckTokens(route.model(), tokens).ok()) return;
  tokens.resize(std::min<size_t>(tokens.size(), route.context_tokens()));
  std::optional<Snapshots::Order> order = OrderFor(session, route, tokens);

  const absl::MutexLock lock(&mutex_);
  Work& work = latest_[session.id];
  Cancel(work);
  // Most of it is there already, and the rest may have to wait long.
  if (order) snapshots_.Save(*order);
  const uint64_t serial = started_ + 1;
  const std::shared_ptr<Job> job = MakePrefillJob(
      route.context(), {priority, route.sponsor().quotas}, std::move(tokens), /*optional=*/true,
      [this, id = session.id, serial,
       order = std::move(order)](const absl::Status& /*status*/) mutable {
        Ended(id, serial, std::exchange(order, std::nullopt));
      });
  work.on_retired.reset();
  work.job = job;
  work.engine = &route.engine();
  work.serial = serial;
  work.retired = route.placement().retired;
  work.on_retired.emplace(*work.retired, [&work] { Cancel(work); });
  route.engine().Submit(job);
  started_ = serial;
}

void Lookahead::Ended(const std::string& session, uint64_t serial,
                      std::optional<Snapshots::Order> order) {
  const absl::MutexLock lock(&mutex_);
  if (const auto work = latest_.find(session);
      work != latest_.end() && work->second.serial == serial) {
    latest_.erase(work);
    if (order) snapshots_.Save(*std::exchange(order, std::nullopt));
  }
  // Its cache must go before the destructor may return.
  order.reset();
  ++ended_;
}

absl::Status Lookahead::Finish(const SessionInfo& session, Route& route,
                               const std::vector<TokenId>& tokens,
                               const Cancellation& cancellation) {
  Stop(session.id);
  for (;;) {
    const auto promise = std::make_shared<std::promise<absl::Status>>();
    std::future<absl::Status> end = promise->get_future();
    Engine& engine = route.engine();
    const auto job =
        MakePrefillJob(route.context(), route.sponsor(), tokens, /*optional=*/false,
                       [promise](absl::Status status) { promise->set_value(std::move(status)); });
    const OnCancel on_cancel(cancellation, [&] { engine.Cancel(*job); });
    engine.Submit(job);
    const absl::Status computed = end.get();
    if (auto order = OrderFor(session, route, tokens)) snapshots_.Save(*std::move(order));
    if (computed.ok()) return absl::OkStatus();
    RETURN_IF_ERROR(route.Recover(computed, nullptr));
  }
}

void Lookahead::Stop(const std::string& session) {
  const absl::MutexLock lock(&mutex_);
  if (const auto work = latest_.extract(session)) Cancel(work.mapped());
}

void Lookahead::Flush() {
  const auto done = [this] { return ended_ == started_; };
  mutex_.LockWhen(absl::Condition(&done));
  mutex_.Unlock();
  snapshots_.Flush();
}

}  // namespace anelmd
