#include "daemon/rpc/call.h"

#include <spdlog/spdlog.h>

#include <exception>
#include <new>
#include <string_view>

#include "daemon/rpc/call_runner.h"
#include "daemon/rpc/status_text.h"

namespace anelmd {

grpc::ServerUnaryReactor* RunUnary(const Connection& connection,
                                   grpc::CallbackServerContext* context, const char* method,
                                   Urgency urgency, ActiveCall::Body body) {
  auto* reactor = new internal::Reactor<grpc::ServerUnaryReactor>;
  reactor->Start(connection, context, method, std::move(body), urgency);
  return reactor;
}

grpc::Status ToGrpcStatus(const absl::Status& status, grpc::CallbackServerContext& context) {
  if (status.ok()) return grpc::Status::OK;
  context.AddTrailingMetadata("anelm-reason", std::string(ReasonName(ReasonOf(status))));
  // Abseil's codes are gRPC's, number for number.
  return {static_cast<grpc::StatusCode>(status.code()), SendableStatusText(MessageOf(status))};
}

ActiveCall::ActiveCall(const Connection& connection, grpc::CallbackServerContext& context,
                       const char* method, Body body, Finisher finish)
    : connection_(connection),
      context_(context),
      method_(method),
      caller_(connection.program),
      body_(std::move(body)),
      finish_(std::move(finish)) {
  const auto& headers = context.client_metadata();
  if (const auto app = headers.find("anelm-app"); app != headers.end()) {
    app_.assign(app->second.begin(), app->second.end());
  }
  if (!app_.empty()) caller_.app = app_;
  caller_.no_downloads = headers.contains("anelm-no-downloads");
}

Call::Aborter ActiveCall::aborter() {
  return [weak = weak_from_this()](const absl::Status& why) {
    if (const auto call = weak.lock()) call->Abort(why);
  };
}

void ActiveCall::Start(Urgency urgency) {
  connection_.runner.Start(connection_, shared_from_this(), urgency);
}

void ActiveCall::OnDone() { connection_.runner.Forget(shared_from_this()); }

void ActiveCall::Cancel() {
  cancellation_.Cancel();
  const std::lock_guard lock(mutex_);
  changed_.notify_all();
}

void ActiveCall::Abort(const absl::Status& why) {
  std::unique_lock lock(mutex_);
  if (!aborted_) aborted_ = why;
  lock.unlock();
  Cancel();
}

bool ActiveCall::Write(const std::function<void()>& start_write) {
  const auto settled = [this] { return !writing_ || cancellation_.cancelled(); };
  std::unique_lock lock(mutex_);
  changed_.wait(lock, settled);
  if (cancellation_.cancelled()) {
    message_lost_ = true;
    return false;
  }
  StartWrite(lock, start_write);
  lock.lock();
  changed_.wait(lock, settled);
  if (writing_) message_lost_ = true;
  return !message_lost_;
}

void ActiveCall::Offer(const std::function<void()>& start_write) {
  // Enough for a client that is reading, and nothing beside the time between offers.
  constexpr std::chrono::milliseconds kGrace{2};
  std::unique_lock lock(mutex_);
  if (changed_.wait_for(lock, kGrace, [this] { return !writing_; }) && !cancellation_.cancelled()) {
    StartWrite(lock, start_write);
  }
}

void ActiveCall::StartWrite(std::unique_lock<std::mutex>& lock,
                            const std::function<void()>& start_write) {
  writing_ = true;
  lock.unlock();  // gRPC may call OnWriteDone() on this very thread
  try {
    start_write();
  } catch (...) {
    OnWriteDone(false);  // or End() would wait for a write that never began
    throw;
  }
}

void ActiveCall::OnWriteDone(bool ok) {
  if (!ok) cancellation_.Cancel();
  std::unique_lock lock(mutex_);
  writing_ = false;
  if (!ok) message_lost_ = true;
  const std::optional<absl::Status> ending = std::exchange(ending_, std::nullopt);
  lock.unlock();
  changed_.notify_all();
  if (ending) Finish(*ending);
}

absl::Status ActiveCall::RunBody() {
  absl::Status status = cancellation_.Check();
  if (status.ok()) status = CallBody();
  const std::lock_guard lock(mutex_);
  // A stream with a part missing must not look whole.
  if (status.ok() && message_lost_) status = cancellation_.Check();
  if (aborted_ && ReasonOf(status) == Reason::kCancelled) status = *aborted_;
  return status;
}

absl::Status ActiveCall::CallBody() {
  try {
    return body_(*this);
  } catch (const std::bad_alloc&) {
    return Error(Reason::kOutOfMemory,
                 "the daemon ran out of memory; close other programs or send a smaller request");
  } catch (const std::exception& error) {
    spdlog::error("{} threw an exception, whose text went to the caller", method_);
    return Error(Reason::kInternal, "{} failed unexpectedly: {}; please report this as a bug",
                 method_, error.what());
  }
}

void ActiveCall::End(const absl::Status& status) {
  body_ = nullptr;  // while all that it captured is still alive
  if (at_end_) std::exchange(at_end_, nullptr)(status);
  // Never the message, which may quote a prompt.
  const std::chrono::duration<double, std::milli> took =
      std::chrono::steady_clock::now() - started_;
  spdlog::debug("{} uid={} {:.1f} ms {}", method_, peer().uid, took.count(),
                status.ok() ? "OK" : ReasonName(ReasonOf(status)));
  std::unique_lock lock(mutex_);
  if (writing_) {
    ending_ = status;
    return;
  }
  lock.unlock();
  Finish(status);
}

void ActiveCall::Finish(const absl::Status& status) { finish_(ToGrpcStatus(status, context_)); }

}  // namespace anelmd
