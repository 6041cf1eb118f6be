#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/server_callback.h>

#include <functional>
#include <memory>
#include <utility>

#include "daemon/base/status.h"
#include "daemon/rpc/active_call.h"
#include "daemon/rpc/connection.h"
#include "daemon/rpc/wire.h"

// Joins gRPC's callbacks to a body of blocking code.
//
// The body runs on a thread of its own. The service, the request and the response live until it
// returns. Its status ends the call; an exception becomes INTERNAL, or OUT_OF_MEMORY. It must
// return soon after the call is cancelled, and is not run at all for a call that is refused.
namespace anelmd {

template <typename Response>
class StreamWriter {
 public:
  // Blocks until gRPC has taken the message, which a client that does not read can delay for ever.
  // False once the call is cancelled; the call then fails, whatever the body returns. Any thread
  // may call it until the body returns.
  virtual bool Write(const Response& response) = 0;

  // Sends a message that may be missed, and drops it rather than wait for the client. For work
  // that others may be waiting on.
  virtual void Offer(const Response& response) = 0;

 protected:
  ~StreamWriter() = default;
};

namespace internal {

// Passes gRPC's events to an ActiveCall, and deletes itself after the last.
template <typename GrpcReactor>
class Reactor : public GrpcReactor {
 public:
  void Start(const Connection& connection, grpc::CallbackServerContext* context, const char* method,
             ActiveCall::Body body, Urgency urgency = Urgency::kOrdinary) {
    call_ = std::make_shared<ActiveCall>(connection, *context, method, std::move(body),
                                         [this](const grpc::Status& end) { this->Finish(end); });
    call_->Start(urgency);
  }

  void OnCancel() override { call_->Cancel(); }

  void OnDone() override {
    call_->OnDone();
    delete this;
  }

 protected:
  std::shared_ptr<ActiveCall> call_;
};

template <typename Response>
class StreamReactor final : public Reactor<grpc::ServerWriteReactor<grpc::ByteBuffer>>,
                            public StreamWriter<Response> {
 public:
  bool Write(const Response& response) override {
    return this->call_->Write([&] { Send(response); });
  }

  void Offer(const Response& response) override {
    this->call_->Offer([&] { Send(response); });
  }

  void OnWriteDone(bool ok) override { this->call_->OnWriteDone(ok); }

 private:
  void Send(const Response& response) {
    in_flight_ = Serialize(response);
    this->StartWrite(&in_flight_);
  }

  grpc::ByteBuffer in_flight_;
};

}  // namespace internal

// `method` is for the log. An admin's urgent call is served even while its quotas are full, so its
// body must be quick.
grpc::ServerUnaryReactor* RunUnary(const Connection& connection,
                                   grpc::CallbackServerContext* context, const char* method,
                                   Urgency urgency, ActiveCall::Body body);

template <typename Response>
grpc::ServerWriteReactor<grpc::ByteBuffer>* RunStream(
    const Connection& connection, grpc::CallbackServerContext* context, const char* method,
    std::function<absl::Status(Call&, StreamWriter<Response>&)> body) {
  auto* reactor = new internal::StreamReactor<Response>;
  reactor->Start(connection, context, method,
                 [reactor, body = std::move(body)](Call& call) { return body(call, *reactor); });
  return reactor;
}

// Keeps the code, adds the trailer `anelm-reason`, and makes the message fit to send: valid UTF-8
// of at most 2 kB, with any cut made in the middle, so that the cause and the remedy remain.
grpc::Status ToGrpcStatus(const absl::Status& status, grpc::CallbackServerContext& context);

}  // namespace anelmd
