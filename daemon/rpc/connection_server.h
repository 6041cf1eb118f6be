#pragma once

#include <memory>
#include <vector>

#include "daemon/base/files.h"
#include "daemon/base/status.h"
#include "daemon/config/settings.h"
#include "daemon/rpc/connection.h"
#include "daemon/rpc/server.h"

namespace grpc {
class Server;
}  // namespace grpc

namespace anelmd {

// A gRPC server with no port, for at most one connection. Destroying it waits for its calls.
class ConnectionServer {
 public:
  // gRPC takes `socket`, which must be non-blocking.
  static absl::StatusOr<std::unique_ptr<ConnectionServer>> Start(UniqueFd socket,
                                                                 const Connection& connection,
                                                                 const ServiceFactory& factory,
                                                                 const Limits& limits);

  // One without a connection. While it lives, gRPC keeps the threads that all servers share.
  static absl::StatusOr<std::unique_ptr<ConnectionServer>> StartIdle();

  ConnectionServer(const ConnectionServer&) = delete;
  ConnectionServer& operator=(const ConnectionServer&) = delete;
  ~ConnectionServer();

 private:
  ConnectionServer();

  absl::Status Build(const Limits& limits);

  std::vector<std::unique_ptr<grpc::Service>> services_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace anelmd
