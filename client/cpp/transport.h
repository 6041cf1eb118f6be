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
#include "client/cpp/socket.h"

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

// Carries calls to the daemon, and turns their failures into Error. gRPC's types stop here.
// Thread-safe.
class Transport {
 public:
  explicit Transport(const ClientOptions& options);

  std::unique_ptr<Stream<v1::GenerateResponse>> Open(const v1::GenerateRequest&,
                                                     const CallOptions&);
  std::unique_ptr<Stream<v1::PullModelResponse>> Open(const v1::PullModelRequest&,
                                                      const CallOptions&);
  std::unique_ptr<Stream<v1::SelfTestResponse>> Open(const v1::SelfTestRequest&,
                                                     const CallOptions&);

  v1::TokenizeResponse Call(const v1::TokenizeRequest&, const CallOptions&);
  v1::DetokenizeResponse Call(const v1::DetokenizeRequest&, const CallOptions&);
  v1::ScoreResponse Call(const v1::ScoreRequest&, const CallOptions&);
  v1::CreateSessionResponse Call(const v1::CreateSessionRequest&, const CallOptions&);
  v1::GetSessionResponse Call(const v1::GetSessionRequest&, const CallOptions&);
  v1::ListSessionsResponse Call(const v1::ListSessionsRequest&, const CallOptions&);
  v1::DeleteSessionResponse Call(const v1::DeleteSessionRequest&, const CallOptions&);
  v1::InterruptSessionResponse Call(const v1::InterruptSessionRequest&, const CallOptions&);
  v1::ListModelsResponse Call(const v1::ListModelsRequest&, const CallOptions&);
  v1::GetModelResponse Call(const v1::GetModelRequest&, const CallOptions&);
  v1::GetStatusResponse Call(const v1::GetStatusRequest&, const CallOptions&);

 private:
  struct Connection;
  class Rpc;
  template <typename Response>
  class RpcStream;

  // The present connection if it still stands, else a new one.
  std::shared_ptr<Connection> Connect();

  template <typename Response, typename Stub, typename Method, typename Request>
  Response Unary(Method Stub::* method, const Request& request, const CallOptions& options);

  const SocketSearch search_;
  const std::string app_;
  const std::optional<std::chrono::milliseconds> timeout_;

  std::mutex mutex_;  // guards `connection_`
  std::shared_ptr<Connection> connection_;
};

}  // namespace anelm::internal
