#pragma once

#include <chrono>
#include <memory>

#include "tools/common/gateway_settings.h"
#include "tools/gateway/keyring.h"
#include "tools/gateway/site_policy.h"

namespace anelm_gateway {

// Carries the endpoints over HTTP. The only user of cpp-httplib, and only of what its releases 0.11
// to 0.53 have in common.
class HttpServer {
 public:
  // `policy` and `keyring` must outlive it.
  HttpServer(const SitePolicy& policy, Keyring& keyring, std::chrono::milliseconds heartbeat);
  ~HttpServer();

  // Gives the address with its real port. Throws anelm::Error.
  anelm_tools::ListenAddress Listen(anelm_tools::ListenAddress address);

  // Returns only if the listening socket fails.
  void Run();

  // From another thread: refuses new requests, and waits for those in flight. False if they outlast
  // `patience`.
  bool Drain(std::chrono::seconds patience);

 private:
  class Impl;
  const std::unique_ptr<Impl> impl_;
};

}  // namespace anelm_gateway
