#include "daemon/rpc/call_runner.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "daemon/rpc/active_call.h"
#include "daemon/rpc/connection.h"

namespace anelmd {
namespace {

constexpr size_t kMaxLabelBytes = 128;

absl::Status ShuttingDownError() {
  return Error(Reason::kShuttingDown, "the daemon is stopping; try again once it has restarted");
}

absl::Status CheckLabel(const std::string& label) {
  if (label.size() <= kMaxLabelBytes && std::ranges::all_of(label, absl::ascii_isprint)) {
    return absl::OkStatus();
  }
  return Error(Reason::kInvalidRequest,
               "the anelm-app header is not a usable name; give at most {} printable ASCII "
               "characters",
               kMaxLabelBytes);
}

}  // namespace

void CallRunner::Start(const Connection& connection, const std::shared_ptr<ActiveCall>& call,
                       Urgency urgency) {
  absl::StatusOr<Admission::Place> place = Admit(connection, call, urgency);
  if (!place.ok()) {
    End(*call, place.status());
    return;
  }
  const auto conclude = [this, call, place = *std::move(place)](const absl::Status& status) {
    // Before the client hears of the end, so that its next call finds the place free.
    admission_.EndCall(place);
    End(*call, status);
  };
  const absl::Status started = pool_.Run([call, conclude] { conclude(call->RunBody()); });
  if (!started.ok()) conclude(started);
}

absl::StatusOr<Admission::Place> CallRunner::Admit(const Connection& connection,
                                                   const std::shared_ptr<ActiveCall>& call,
                                                   Urgency urgency) {
  const std::lock_guard lock(mutex_);
  calls_.insert(call);
  if (stopping_) return ShuttingDownError();
  RETURN_IF_ERROR(CheckLabel(call->app()));
  return admission_.BeginCall(connection.id, call->caller(), urgency);
}

void CallRunner::End(ActiveCall& call, const absl::Status& status) {
  std::unique_lock lock(mutex_);
  ++ended_[{call.method(), status.ok() ? "OK" : ReasonName(ReasonOf(status))}];
  lock.unlock();
  call.End(status);
}

void CallRunner::Forget(const std::shared_ptr<ActiveCall>& call) {
  const std::lock_guard lock(mutex_);
  calls_.erase(call);
  last_end_ = Clock::now();
  changed_.notify_all();
}

CallCounts CallRunner::Counts() const {
  const std::lock_guard lock(mutex_);
  return {admission_.connections(), static_cast<int>(calls_.size()), ended_};
}

CallRunner::Clock::time_point CallRunner::LastUse() const {
  const std::lock_guard lock(mutex_);
  return calls_.empty() ? last_end_ : Clock::now();
}

void CallRunner::IfUnusedSince(Clock::time_point time, const std::function<void()>& action) {
  const std::lock_guard lock(mutex_);
  if (calls_.empty() && last_end_ <= time) action();
}

bool CallRunner::CloseIfUnusedSince(Clock::time_point time) {
  bool closed = false;
  IfUnusedSince(time, [&] { stopping_ = closed = true; });
  return closed;
}

void CallRunner::Drain(std::chrono::milliseconds grace, const Cancellation& hurry) {
  const OnCancel wake(hurry, [this] {
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
  });
  std::unique_lock lock(mutex_);
  stopping_ = true;
  changed_.wait_for(lock, grace, [&] { return calls_.empty() || hurry.cancelled(); });
}

void CallRunner::Stop(std::chrono::milliseconds grace) {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  const std::set<std::shared_ptr<ActiveCall>> calls = calls_;
  lock.unlock();
  for (const auto& call : calls) call->Abort(ShuttingDownError());
  Drain(grace, Cancellation());
}

}  // namespace anelmd
