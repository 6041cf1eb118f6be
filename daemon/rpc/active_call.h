#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "daemon/base/cancel.h"
#include "daemon/base/status.h"
#include "daemon/rpc/connection.h"

namespace grpc {
class CallbackServerContext;
class Status;
}  // namespace grpc

namespace anelmd {

// What a call's body may know of the call.
class Call {
 public:
  [[nodiscard]] virtual const Peer& peer() const = 0;

  // The `anelm-app` header: at most 255 printable ASCII characters. Empty if there is none.
  [[nodiscard]] virtual const std::string& app() const = 0;

  // Set when the client cancels or hangs up, the deadline passes or the daemon stops.
  [[nodiscard]] virtual const Cancellation& cancellation() const = 0;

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

  // For the reactor. Write() calls `start_write` unless the call is cancelled, and then waits for
  // OnWriteDone() or Cancel(). Offer() calls it only if the last write is done, and does not wait.
  void Start();
  bool Write(const std::function<void()>& start_write);
  void Offer(const std::function<void()>& start_write);
  void OnWriteDone(bool ok);
  void OnDone();

  // For the runner. After End(), the connection and the context may be gone.
  absl::Status RunBody();
  void End(const absl::Status& status);

  // For both. The caller must hold no lock, since this runs the cancellation's callbacks.
  void Cancel();

 private:
  void StartWrite(std::unique_lock<std::mutex>& lock, const std::function<void()>& start_write);
  absl::Status CallBody();
  void Finish(const absl::Status& status);

  const Connection& connection_;
  grpc::CallbackServerContext& context_;
  const char* const method_;
  const std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  std::string app_;
  Body body_;
  const Finisher finish_;
  Cancellation cancellation_;

  std::mutex mutex_;  // guards all below
  std::condition_variable changed_;
  bool writing_ = false;
  bool message_lost_ = false;
  std::optional<absl::Status> ending_;  // waits here while a write is in flight
};

}  // namespace anelmd
