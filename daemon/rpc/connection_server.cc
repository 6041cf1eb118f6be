#include "daemon/rpc/connection_server.h"

#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include <chrono>
#include <climits>
#include <mutex>

#include "grpc/health/v1/health.pb.h"

namespace anelmd {
namespace {

// Reflection is the one synchronous service: each of its open calls holds a thread.
constexpr int kMaxReflectionThreads = 8;
// gRPC's health service knows only the server as a whole until it is told these names.
constexpr const char* kServiceNames[] = {"anelm.v1.AdminService", "anelm.v1.InferenceService",
                                         "anelm.v1.ModelService", "anelm.v1.SessionService"};

void SetUpGrpc() {
  // Never undone. After any write that had to wait, gRPC 1.51 can take ten seconds to shut down.
  grpc_init();
  grpc::EnableDefaultHealthCheckService(true);
  // Reflection and health's descriptor would register themselves, but the linker drops a library
  // that nothing refers to.
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  ANELM_CHECK(grpc::health::v1::HealthCheckRequest::descriptor() != nullptr);
}

}  // namespace

ConnectionServer::ConnectionServer() = default;

ConnectionServer::~ConnectionServer() {
  if (server_) server_->Shutdown(std::chrono::system_clock::now());
}

absl::StatusOr<std::unique_ptr<ConnectionServer>> ConnectionServer::Start(
    UniqueFd socket, const Connection& connection, const ServiceFactory& factory,
    const Limits& limits) {
  std::unique_ptr<ConnectionServer> result(new ConnectionServer);
  result->services_ = factory(connection);
  RETURN_IF_ERROR(result->Build(limits));
  grpc::AddInsecureChannelFromFd(result->server_.get(), socket.Release());
  return result;
}

absl::StatusOr<std::unique_ptr<ConnectionServer>> ConnectionServer::StartIdle() {
  std::unique_ptr<ConnectionServer> result(new ConnectionServer);
  RETURN_IF_ERROR(result->Build(Limits()));
  return result;
}

absl::Status ConnectionServer::Build(const Limits& limits) {
  static std::once_flag once;
  std::call_once(once, SetUpGrpc);

  grpc::ServerBuilder builder;
  for (const auto& service : services_) builder.RegisterService(service.get());
  builder.SetMaxReceiveMessageSize(static_cast<int>(limits.request_bytes));
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxReflectionThreads));
  // gRPC buffers a request before we can count it. The spare streams are for hearing a refusal.
  constexpr int kSpareStreams = 64;
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS,
                             limits.calls_per_user + kSpareStreams);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // The kernel tells us when a client dies. Pinging would only drop one that is suspended, and a
  // client's own pings cost too little to punish.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, INT_MAX);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  server_ = builder.BuildAndStart();
  if (!server_) return Error(Reason::kInternal, "gRPC could not start a server; see its log above");
  for (const char* name : kServiceNames) {
    server_->GetHealthCheckService()->SetServingStatus(name, /*serving=*/true);
  }
  return absl::OkStatus();
}

}  // namespace anelmd
