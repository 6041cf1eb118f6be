#include "daemon/rpc/request_registry.h"

#include <algorithm>

#include "daemon/rpc/status_text.h"

namespace anelmd {
namespace {

double Seconds(std::chrono::duration<double> time) { return time.count(); }

bool MaySee(const Caller& caller, const RequestInfo& request) {
  return caller.admin || caller.uid == request.caller.uid;
}

// Only the same user is told which app it was.
absl::Status CancelledBy(const Caller& canceller, const RequestInfo& request) {
  const std::string who = canceller.uid == request.caller.uid
                              ? fmt::format("the app '{}' of user {}", canceller.app, canceller.uid)
                              : fmt::format("an admin, user {}", canceller.uid);
  return Error(Reason::kCancelled,
               "request {} was cancelled by {}; send it again if it is still wanted", request.id,
               who);
}

}  // namespace

ProgressCallback TrackedRequest::Watch(ProgressCallback next) {
  return [this, next = std::move(next)](const Progress& progress) {
    std::unique_lock lock(registry_.mutex_);
    info_.progress = progress;
    if (progress.stage == Progress::Stage::kReadingPrompt) CountPromptUpTo(progress.done);
    lock.unlock();
    if (next) next(progress);
  };
}

void TrackedRequest::Start(const PromptStart& start) {
  const std::lock_guard lock(registry_.mutex_);
  if (model_ != nullptr) return;
  info_.model = SendableStatusText(start.model);
  info_.prompt_tokens = start.prompt_tokens;
  info_.progress.reset();
  prompt_counted_ = start.cached_tokens;
  model_ = &registry_.work_.models.Row(info_.caller.uid, info_.model);
  *model_ += {.active_requests = 1, .requests = 1};
  Count({.cached_tokens = start.cached_tokens, .generated_tokens = info_.generated_tokens});
}

void TrackedRequest::AddGeneratedTokens(int count) {
  if (count == 0) return;
  const std::lock_guard lock(registry_.mutex_);
  const auto now = registry_.now_();
  const bool first = info_.generated_tokens == 0;
  const double waited = Seconds(now - std::exchange(last_token_, now));
  info_.generated_tokens += count;
  info_.progress.reset();
  if (model_ == nullptr) return;  // nothing is computed, as when a stored turn is sent again
  CountPromptUpTo(info_.prompt_tokens);
  Count({.generated_tokens = count});
  const Priority priority = info_.priority.value_or(Priority::kNormal);
  if (first) {
    registry_.work_.time_to_first_token[priority].Add(waited);
  } else {
    registry_.work_.time_per_token[priority].Add(waited / count, count);
  }
}

void TrackedRequest::AddEmbedding(int tokens, int cached_tokens) {
  const std::lock_guard lock(registry_.mutex_);
  prompt_counted_ += tokens;
  info_.progress = Progress{.stage = Progress::Stage::kReadingPrompt,
                            .done = prompt_counted_,
                            .total = info_.prompt_tokens};
  Count(
      {.computed_tokens = tokens - cached_tokens, .cached_tokens = cached_tokens, .embeddings = 1});
}

void TrackedRequest::Count(const Activity& more) {
  *app_ += more;
  if (model_ != nullptr) *model_ += more;
}

void TrackedRequest::CountPromptUpTo(int64_t position) {
  position = std::min<int64_t>(position, info_.prompt_tokens);
  if (position <= prompt_counted_) return;
  Count({.computed_tokens = position - std::exchange(prompt_counted_, position)});
}

TrackedRequest& RequestRegistry::Enter(Call& call, const RequestDetails& details) {
  TrackedRequest request(*this);
  request.info_ = {.method = call.method(),
                   .caller = call.caller(),
                   .pid = call.peer().pid,
                   .model = SendableStatusText(details.model),
                   .session = SendableStatusText(details.session),
                   .priority = details.priority};
  request.abort_ = call.aborter();

  const std::lock_guard lock(mutex_);
  request.info_.id = NextId(call.caller());
  request.began_ = request.last_token_ = now_();
  request.app_ = &work_.apps.Row(call.caller().uid, call.caller().app);
  const auto entry = requests_.insert(requests_.end(), std::move(request));
  entry->Count({.active_requests = 1, .requests = 1});
  call.AtEnd([this, entry](const absl::Status& status) { Leave(entry, status); });
  return *entry;
}

// Each user has a series of its own, since gaps in a shared one would tell of the others' requests.
// The admins see everything anyway, and share the one that is short to type.
uint64_t RequestRegistry::NextId(const Caller& caller) {
  const uint32_t series = caller.admin ? 0 : caller.uid;
  return uint64_t{series} << 32 | ++last_id_by_user_[series];
}

void RequestRegistry::Leave(std::list<TrackedRequest>::iterator request,
                            const absl::Status& status) {
  const std::lock_guard lock(mutex_);
  if (status.ok()) request->CountPromptUpTo(request->info_.prompt_tokens);
  const bool failed = !status.ok() && ReasonOf(status) != Reason::kCancelled;
  request->Count({.active_requests = -1, .failed_requests = failed ? 1 : 0});
  work_.duration_by_method[request->info_.method].Add(Seconds(now_() - request->began_));
  requests_.erase(request);
}

std::vector<RequestInfo> RequestRegistry::List(const Caller& caller) const {
  std::vector<RequestInfo> visible;
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = now_();
  for (const TrackedRequest& request : requests_) {
    if (!MaySee(caller, request.info_)) continue;
    RequestInfo& info = visible.emplace_back(request.info_);
    info.age = now - request.began_;
    if (info.caller.uid != caller.uid) info.session.clear();
  }
  return visible;
}

absl::Status RequestRegistry::Cancel(const Caller& caller, uint64_t id) {
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_if(requests_, [&](const TrackedRequest& request) {
    return request.info_.id == id && MaySee(caller, request.info_);
  });
  if (found == requests_.end()) {
    return Error(Reason::kRequestNotFound,
                 "there is no request {}, or it has ended; anelmctl ps lists those in flight", id);
  }
  const Call::Aborter abort = found->abort_;
  const absl::Status why = CancelledBy(caller, found->info_);
  lock.unlock();
  abort(why);
  return absl::OkStatus();
}

WorkDone RequestRegistry::Work() const {
  const std::lock_guard lock(mutex_);
  return work_;
}

}  // namespace anelmd
