#pragma once

#include <google/protobuf/descriptor.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/server_callback.h>
// The handlers, as gRPC's generated code names them, came to a new header after 1.51.
#if __has_include(<grpcpp/impl/server_callback_handlers.h>)
#include <grpcpp/impl/server_callback_handlers.h>
#else
#include <grpcpp/impl/codegen/server_callback_handlers.h>
#endif

#include <string>

#include "daemon/rpc/call.h"
#include "daemon/rpc/wire.h"

namespace anelmd {

// The base of a generated service `Api`, whose methods are plain blocking code:
//
//   absl::Status Tokenize(Call&, const TokenizeRequest&, TokenizeResponse&);
//   absl::Status Generate(Call&, const GenerateRequest&, StreamWriter<GenerateResponse>&);
//
// The constructor passes each to Serve(), which knows it by its request's type. It then runs as
// call.h says. gRPC hands over only bytes, so that no request is parsed before it is admitted.
template <typename Api>
class BlockingService : public Api::Service {
 protected:
  explicit BlockingService(const Connection& connection) : connection_(connection) {}

  [[nodiscard]] const Connection& connection() const { return connection_; }

  template <typename Self, typename Request, typename Response>
  void Serve(absl::Status (Self::*body)(Call&, const Request&, Response&),
             Urgency urgency = Urgency::kOrdinary) {
    const Method method = MethodTaking<Request>();
    const auto start = [=, this](grpc::CallbackServerContext* context, const Bytes* in,
                                 Bytes* out) {
      return RunUnary(connection_, context, method.name, urgency,
                      [=, this](Call& call) -> absl::Status {
                        Request request;
                        Response response;
                        RETURN_IF_ERROR(ParseRequest(*in, request));
                        RETURN_IF_ERROR((static_cast<Self*>(this)->*body)(call, request, response));
                        *out = Serialize(response);
                        return absl::OkStatus();
                      });
    };
    this->MarkMethodRawCallback(method.index,
                                new grpc::internal::CallbackUnaryHandler<Bytes, Bytes>(start));
  }

  template <typename Self, typename Request, typename Response>
  void Serve(absl::Status (Self::*body)(Call&, const Request&, StreamWriter<Response>&)) {
    const Method method = MethodTaking<Request>();
    const auto start = [=, this](grpc::CallbackServerContext* context, const Bytes* in) {
      return RunStream<Response>(
          connection_, context, method.name,
          [=, this](Call& call, StreamWriter<Response>& writer) -> absl::Status {
            Request request;
            RETURN_IF_ERROR(ParseRequest(*in, request));
            return (static_cast<Self*>(this)->*body)(call, request, writer);
          });
    };
    this->MarkMethodRawCallback(
        method.index, new grpc::internal::CallbackServerStreamingHandler<Bytes, Bytes>(start));
  }

 private:
  using Bytes = grpc::ByteBuffer;

  struct Method {
    int index;
    const char* name;  // lasts as long as the process
  };

  template <typename Request>
  static Method MethodTaking() {
    const auto& service = *Request::descriptor()->file()->service(0);
    ANELM_CHECK(service.full_name() == Api::service_full_name());
    int index = 0;
    while (service.method(index)->input_type() != Request::descriptor()) {
      ++index;
      ANELM_CHECK(index < service.method_count());
    }
    static const auto* const name = new std::string(service.method(index)->name());
    return {index, name->c_str()};
  }

  const Connection& connection_;
};

}  // namespace anelmd
