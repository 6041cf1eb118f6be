#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "anelm/client.h"
#include "anelm/v1/admin.pb.h"
#include "anelm/v1/inference.pb.h"
#include "anelm/v1/model.pb.h"
#include "anelm/v1/session.pb.h"
#include "client/cpp/retry.h"
#include "client/cpp/socket.h"

// The calls of the API, as X(service, name).
#define ANELM_STREAMING_CALLS(X) \
  X(Inference, Generate)         \
  X(Models, PullModel)           \
  X(Models, LoadModel)           \
  X(Admin, SelfTest)
#define ANELM_UNARY_CALLS(X)    \
  X(Inference, Tokenize)        \
  X(Inference, Detokenize)      \
  X(Inference, Score)           \
  X(Inference, Embed)           \
  X(Sessions, CreateSession)    \
  X(Sessions, GetSession)       \
  X(Sessions, ListSessions)     \
  X(Sessions, DeleteSession)    \
  X(Sessions, InterruptSession) \
  X(Sessions, AppendSession)    \
  X(Sessions, ForkSession)      \
  X(Sessions, RewindSession)    \
  X(Sessions, ReplaceMessages)  \
  X(Models, ListModels)         \
  X(Models, GetModel)           \
  X(Models, UnloadModel)        \
  X(Models, DeleteModel)        \
  X(Models, SetAlias)           \
  X(Models, ListAliases)        \
  X(Models, DeleteAlias)        \
  X(Admin, GetStatus)           \
  X(Admin, ListRequests)        \
  X(Admin, CancelRequest)       \
  X(Admin, GetActivity)         \
  X(Admin, GetMetrics)          \
  X(Admin, SetLogLevel)         \
  X(Admin, Shutdown)

namespace anelm::internal {

// The responses of a streaming call. Destroying it cancels the call.
template <typename Response>
class Stream {
 public:
  virtual ~Stream() = default;

  // False at a clean end. Throws the call's error, again on every later read.
  virtual bool Read(Response& response) = 0;

  // From any thread.
  virtual void Cancel() = 0;
};

inline Error EndedWithoutResult() {
  return {Code::kInternal, Reason::kInternal,
          "the daemon ended the call without a result; see its log, and try again"};
}

// Carries calls to the daemon, repeats those that can be when it goes away, and turns failures
// into Error. gRPC's types stop here. Thread-safe.
class Transport : public std::enable_shared_from_this<Transport> {
 public:
  explicit Transport(const ClientOptions& options);

  // An id that makes a change to a session safe to repeat. Empty if this client repeats nothing.
  [[nodiscard]] std::string NewRequestId() const;

  // One overload for each request.
#define ANELM_DECLARE_STREAM(Service, Name) \
  std::unique_ptr<Stream<v1::Name##Response>> Open(const v1::Name##Request&, const CallOptions&);
#define ANELM_DECLARE_UNARY(Service, Name) \
  v1::Name##Response Call(const v1::Name##Request&, const CallOptions&);
  ANELM_STREAMING_CALLS(ANELM_DECLARE_STREAM)
  ANELM_UNARY_CALLS(ANELM_DECLARE_UNARY)
#undef ANELM_DECLARE_STREAM
#undef ANELM_DECLARE_UNARY

 private:
  struct Connection;
  class Rpc;
  template <typename Response>
  class RpcStream;
  template <typename Response>
  class RetryingStream;

  // The present connection if it still stands, else a new one.
  std::shared_ptr<Connection> Connect();

  [[nodiscard]] Retry RetryFor(const CallOptions& options) const;
  // See Retry::Recover().
  void Recover(Retry& retry, const Error& error, bool repeatable);
  void NoteHangUp();

  template <typename Response, typename Stub, typename Method, typename Request>
  Response Unary(Method Stub::* method, const Request& request, const CallOptions& options);

  const SocketSearch search_;
  const std::string app_;
  const bool no_downloads_;
  const std::optional<std::chrono::milliseconds> timeout_;
  const std::chrono::milliseconds reconnect_timeout_;

  std::mutex connecting_;  // guards `connection_`
  std::shared_ptr<Connection> connection_;
  std::mutex mutex_;  // guards `history_`, and is never held for long
  Retry::History history_;
};

}  // namespace anelm::internal
