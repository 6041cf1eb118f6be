#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "daemon/base/cancel.h"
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

// Has the server give up its socket when unused, in such a way that no call is lost. The callbacks
// run on the accepting thread, so they must be quick.
struct IdleExit {
  std::chrono::milliseconds after{};  // the last call, or the last new connection
  std::function<bool()> needed;       // whether something would be lost by exiting now
  std::function<void()> done;         // told once, when the server takes no more calls
  // How long clients get to close idle connections. gRPC's C core looks at one every five seconds.
  std::chrono::milliseconds linger = std::chrono::seconds(10);
};

struct ServerOptions {
  Limits limits;
  std::optional<IdleExit> idle_exit;
  // A connection is closed after this long if it has not begun HTTP/2, or is still over a limit.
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

  // Closes the socket and refuses new calls with SHUTTING_DOWN. Returns when the calls in flight
  // have ended, `grace` has passed or `hurry` is set. Stop() comes next.
  virtual void Drain(std::chrono::milliseconds grace, const Cancellation& hurry) = 0;

  // Closes the socket, cancels every call with SHUTTING_DOWN and closes every connection. Returns
  // when all bodies have returned and all services are destroyed; a client that does not read
  // delays it by half a second at most. May be repeated, but not from two threads or from a call.
  virtual void Stop() = 0;
};

}  // namespace anelmd
