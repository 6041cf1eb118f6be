#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/config/settings.h"
#include "daemon/platform/listening_socket.h"
#include "daemon/rpc/connection.h"

namespace grpc {
class Service;
}  // namespace grpc

namespace anelmd {

// Makes one connection's callback services. It runs on the accepting thread, so it must be quick.
using ServiceFactory =
    std::function<std::vector<std::unique_ptr<grpc::Service>>(const Connection&)>;

struct ServerOptions {
  Limits limits;
  // A connection is closed after this long if it has not begun HTTP/2, or is still over its user's
  // limit. Any other may stay idle for ever.
  std::chrono::milliseconds probation = std::chrono::seconds(10);
  std::chrono::milliseconds idle_thread_time = std::chrono::seconds(10);
};

// Serves gRPC, with health and reflection, on a Unix socket. gRPC cannot say who is calling over
// one, so we accept connections ourselves and give each a gRPC server that knows its peer.
class Server {
 public:
  // Serves on threads of its own. SIGPIPE must be ignored, as BlockStopSignals() arranges.
  static absl::StatusOr<std::unique_ptr<Server>> Start(std::unique_ptr<ListeningSocket> socket,
                                                       const ServerOptions& options,
                                                       ServiceFactory factory);

  // Stops first.
  virtual ~Server() = default;

  // Closes the socket, cancels every call with SHUTTING_DOWN and closes every connection. Returns
  // when all bodies have returned and all services are destroyed; a client that does not read
  // delays it by half a second at most. May be repeated, but not from two threads or from a call.
  virtual void Stop() = 0;
};

}  // namespace anelmd
