#include "daemon/rpc/call_runner.h"

#include "daemon/rpc/active_call.h"
#include "daemon/rpc/connection.h"

namespace anelmd {
namespace {

absl::Status ShuttingDownError() {
  return Error(Reason::kShuttingDown, "the daemon is stopping; try again once it has restarted");
}

}  // namespace

void CallRunner::Start(const Connection& connection, const std::shared_ptr<ActiveCall>& call) {
  if (const absl::Status refusal = Admit(connection, call); !refusal.ok()) {
    call->End(refusal);
    return;
  }
  const absl::Status started = pool_.Run([this, call] { Conclude(*call, call->RunBody()); });
  if (!started.ok()) Conclude(*call, started);
}

absl::Status CallRunner::Admit(const Connection& connection,
                               const std::shared_ptr<ActiveCall>& call) {
  const uint32_t uid = connection.peer.uid;
  const std::lock_guard lock(mutex_);
  calls_.insert(call);
  if (stopping_) return ShuttingDownError();
  if (!connection.admitted) {
    return Error(Reason::kLimitExceeded,
                 "user {} already has {} connections open; close some, or raise "
                 "limits.connections_per_user",
                 uid, limits_.connections_per_user);
  }
  if (bodies_by_user_[uid] >= limits_.calls_per_user) {
    return Error(Reason::kLimitExceeded,
                 "user {} already has {} calls in flight; wait for one to end, or raise "
                 "limits.calls_per_user",
                 uid, limits_.calls_per_user);
  }
  ++bodies_by_user_[uid];
  return absl::OkStatus();
}

void CallRunner::Conclude(ActiveCall& call, const absl::Status& status) {
  std::unique_lock lock(mutex_);
  // Before the client hears of the end, so that its next call finds the place free.
  if (--bodies_by_user_[call.peer().uid] == 0) bodies_by_user_.erase(call.peer().uid);
  const bool cut_short = stopping_ && !status.ok() && ReasonOf(status) == Reason::kCancelled;
  lock.unlock();
  call.End(cut_short ? ShuttingDownError() : status);
}

void CallRunner::Forget(const std::shared_ptr<ActiveCall>& call) {
  const std::lock_guard lock(mutex_);
  calls_.erase(call);
  call_forgotten_.notify_all();
}

void CallRunner::Stop(std::chrono::milliseconds grace) {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  const std::set<std::shared_ptr<ActiveCall>> calls = calls_;
  lock.unlock();
  for (const auto& call : calls) call->Cancel();
  lock.lock();
  call_forgotten_.wait_for(lock, grace, [this] { return calls_.empty(); });
}

}  // namespace anelmd
