#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "daemon/base/cancel.h"
#include "daemon/base/status.h"
#include "daemon/rpc/admission.h"
#include "daemon/rpc/connection.h"

namespace grpc {
class CallbackServerContext;
class Status;
}  // namespace grpc

namespace anelmd {

// What a call's body may know of the call.
class Call {
 public:
  using Aborter = std::function<void(const absl::Status& why)>;
  using Observer = std::function<void(const absl::Status&)>;

  [[nodiscard]] virtual const Peer& peer() const = 0;
  [[nodiscard]] virtual const Caller& caller() const = 0;

  // Such as "Generate". The text is static.
  [[nodiscard]] virtual const char* method() const = 0;

  // The `anelm-app` header: at most 255 printable ASCII characters. Empty if there is none.
  [[nodiscard]] virtual const std::string& app() const = 0;

  // Set when the client cancels or hangs up, the deadline passes or the daemon stops.
  [[nodiscard]] virtual const Cancellation& cancellation() const = 0;

  // What it returns cancels the call, whose client is then told `why`. It may be used on any thread
  // that holds no lock, also after the call has ended.
  virtual Aborter aborter() = 0;

  // Has one observer told how the call ends, before its client is.
  virtual void AtEnd(Observer observer) = 0;

 protected:
  ~Call() = default;
};

// The state of one call, shared by its reactor, its body's thread and the runner. Services use it
// only through call.h. Thread-safe.
class ActiveCall final : public Call, public std::enable_shared_from_this<ActiveCall> {
 public:
  using Body = std::function<absl::Status(Call&)>;
  using Finisher = std::function<void(const grpc::Status&)>;

  ActiveCall(const Connection& connection, grpc::CallbackServerContext& context, const char* method,
             Body body, Finisher finish);

  [[nodiscard]] const Peer& peer() const override { return connection_.peer; }
  [[nodiscard]] const std::string& app() const override { return app_; }
  [[nodiscard]] const Cancellation& cancellation() const override { return cancellation_; }
  [[nodiscard]] const Caller& caller() const override { return caller_; }
  [[nodiscard]] const char* method() const override { return method_; }
  Aborter aborter() override;
  void AtEnd(Observer observer) override { at_end_ = std::move(observer); }

  // For the reactor. Write() calls `start_write` unless the call is cancelled, and then waits for
  // OnWriteDone() or Cancel(). Offer() calls it only if the last write is done, and does not wait.
  void Start(Urgency urgency);
  bool Write(const std::function<void()>& start_write);
  void Offer(const std::function<void()>& start_write);
  void OnWriteDone(bool ok);
  void OnDone();

  // For the runner. After End(), the connection and the context may be gone.
  absl::Status RunBody();
  void End(const absl::Status& status);

  // For both. The caller must hold no lock, since these run the cancellation's callbacks.
  void Cancel();
  void Abort(const absl::Status& why);

 private:
  void StartWrite(std::unique_lock<std::mutex>& lock, const std::function<void()>& start_write);
  absl::Status CallBody();
  void Finish(const absl::Status& status);

  const Connection& connection_;
  grpc::CallbackServerContext& context_;
  const char* const method_;
  const std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  std::string app_;
  Caller caller_;
  Body body_;
  Observer at_end_;
  const Finisher finish_;
  Cancellation cancellation_;

  std::mutex mutex_;  // guards all below
  std::condition_variable changed_;
  bool writing_ = false;
  bool message_lost_ = false;
  std::optional<absl::Status> aborted_;
  std::optional<absl::Status> ending_;  // waits here while a write is in flight
};

}  // namespace anelmd
