#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "daemon/base/caller.h"
#include "daemon/base/progress.h"
#include "daemon/base/status.h"
#include "daemon/chat/requests.h"
#include "daemon/rpc/active_call.h"
#include "daemon/rpc/activity.h"
#include "daemon/rpc/prometheus.h"

namespace anelmd {

class RequestRegistry;

// What a call says of itself, as the client gave it.
struct RequestDetails {
  std::string_view model;
  std::string_view session;
  std::optional<Priority> priority;
};

// Request in admin.proto documents each field.
struct RequestInfo {
  uint64_t id = 0;
  std::string_view method;
  Caller caller;
  int pid = 0;
  std::string model;
  std::string session;
  std::optional<Priority> priority;
  std::chrono::nanoseconds age{};
  std::optional<Progress> progress;
  int prompt_tokens = 0;
  int generated_tokens = 0;
};

// All that has been done since the daemon started.
struct WorkDone {
  ActivityTable apps, models;
  std::map<Priority, Histogram> time_to_first_token, time_per_token;
  std::map<std::string_view, Histogram> duration_by_method;
};

// How a call reports on itself, until its body returns. Thread-safe.
class TrackedRequest {
 public:
  // Records progress, and then passes it to `next`, if there is one.
  ProgressCallback Watch(ProgressCallback next = nullptr);

  // From here on, the request also counts for its model. Only the first call has any effect.
  void Start(const PromptStart& start);

  void AddGeneratedTokens(int count);

  // After Start(): the next `tokens` of the prompt were one input, whose vector is ready.
  void AddEmbedding(int tokens, int cached_tokens);

 private:
  friend class RequestRegistry;

  explicit TrackedRequest(RequestRegistry& registry) : registry_(registry) {}

  // These need the registry's lock, as does all the state.
  void Count(const Activity& more);
  void CountPromptUpTo(int64_t position);

  RequestRegistry& registry_;
  RequestInfo info_;
  Call::Aborter abort_;
  std::chrono::steady_clock::time_point began_, last_token_;
  Activity* app_ = nullptr;
  Activity* model_ = nullptr;  // once started
  int64_t prompt_counted_ = 0;
};

// The calls in flight that compute, load or download, and the work that all such calls have done.
// Thread-safe. It must outlive the calls.
class RequestRegistry {
 public:
  using Clock = std::chrono::steady_clock;

  explicit RequestRegistry(std::function<Clock::time_point()> now = Clock::now)
      : now_(std::move(now)) {}

  // Lists the call until it ends. Its body may call this once.
  TrackedRequest& Enter(Call& call, const RequestDetails& details = {});

  // Oldest first. An admin sees every user's, and others their own.
  [[nodiscard]] std::vector<RequestInfo> List(const Caller& caller) const;

  // REQUEST_NOT_FOUND, unless List() would show it.
  absl::Status Cancel(const Caller& caller, uint64_t id);

  // Of every user.
  [[nodiscard]] WorkDone Work() const;

 private:
  friend class TrackedRequest;

  uint64_t NextId(const Caller& caller);
  void Leave(std::list<TrackedRequest>::iterator request, const absl::Status& status);

  const std::function<Clock::time_point()> now_;
  mutable std::mutex mutex_;  // guards all below
  std::list<TrackedRequest> requests_;
  std::map<uint32_t, uint32_t> last_id_by_user_;
  WorkDone work_;
};

}  // namespace anelmd
