#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string_view>
#include <utility>

#include "daemon/base/cancel.h"
#include "daemon/base/status.h"
#include "daemon/rpc/admission.h"
#include "daemon/rpc/elastic_pool.h"

namespace anelmd {

class ActiveCall;
struct Connection;

struct CallCounts {
  int connections = 0;
  int in_flight = 0;
  // By method, and by "OK" or the reason. Both are static text.
  std::map<std::pair<std::string_view, std::string_view>, int64_t> ended;
};

// Admits the calls of all connections, runs their bodies and ends them at shutdown. Thread-safe.
class CallRunner {
 public:
  using Clock = std::chrono::steady_clock;

  // `pool` must be drained before this is destroyed.
  CallRunner(Admission& admission, ElasticPool& pool) : admission_(admission), pool_(pool) {}

  // Runs the call's body on the pool, or refuses the call. Either way the call gets finished.
  void Start(const Connection& connection, const std::shared_ptr<ActiveCall>& call,
             Urgency urgency);

  // gRPC is done with the call.
  void Forget(const std::shared_ptr<ActiveCall>& call);

  [[nodiscard]] CallCounts Counts() const;

  // When the last call ended; now, if one is in flight.
  [[nodiscard]] Clock::time_point LastUse() const;

  // If no call has been in flight after `time`, runs `action` while none can begin.
  void IfUnusedSince(Clock::time_point time, const std::function<void()>& action);

  // If no call has been in flight after `time`, refuses all further ones and returns true.
  bool CloseIfUnusedSince(Clock::time_point time);

  // Refuses new calls, and waits for the rest to end, for `grace` or for `hurry`.
  void Drain(std::chrono::milliseconds grace, const Cancellation& hurry);

  // Refuses new calls, cancels the rest, and waits up to `grace` for their clients to be told.
  void Stop(std::chrono::milliseconds grace);

 private:
  absl::StatusOr<Admission::Place> Admit(const Connection& connection,
                                         const std::shared_ptr<ActiveCall>& call, Urgency urgency);
  void End(ActiveCall& call, const absl::Status& status);

  Admission& admission_;
  ElasticPool& pool_;
  mutable std::mutex mutex_;  // guards all below
  bool stopping_ = false;
  std::set<std::shared_ptr<ActiveCall>> calls_;
  Clock::time_point last_end_ = Clock::now();
  decltype(CallCounts::ended) ended_;
  std::condition_variable changed_;
};

}  // namespace anelmd
