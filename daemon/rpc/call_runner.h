#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "daemon/base/status.h"
#include "daemon/config/settings.h"
#include "daemon/rpc/elastic_pool.h"

namespace anelmd {

class ActiveCall;
struct Connection;

// Admits the calls of all connections, runs their bodies and ends them at shutdown. Thread-safe.
class CallRunner {
 public:
  // `pool` must be drained before this is destroyed.
  CallRunner(const Limits& limits, ElasticPool& pool) : limits_(limits), pool_(pool) {}

  // Runs the call's body on the pool, or refuses the call. Either way the call gets finished.
  void Start(const Connection& connection, const std::shared_ptr<ActiveCall>& call);

  // gRPC is done with the call.
  void Forget(const std::shared_ptr<ActiveCall>& call);

  // Refuses new calls, cancels the rest, and waits up to `grace` for their clients to be told.
  void Stop(std::chrono::milliseconds grace);

 private:
  absl::Status Admit(const Connection& connection, const std::shared_ptr<ActiveCall>& call);
  void Conclude(ActiveCall& call, const absl::Status& status);

  const Limits limits_;
  ElasticPool& pool_;
  std::mutex mutex_;  // guards all below
  bool stopping_ = false;
  std::map<uint32_t, int> bodies_by_user_;
  std::set<std::shared_ptr<ActiveCall>> calls_;
  std::condition_variable call_forgotten_;
};

}  // namespace anelmd
