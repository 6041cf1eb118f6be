#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "anelm/call.h"
#include "anelm/model.h"
#include "anelm/priority.h"

namespace anelm {

struct NeuralEngineStatus {
  bool started = false;  // the rest is unset until something has needed it
  std::string chip;
  bool simulated = false;
  int32_t programs_loaded = 0;
  int32_t program_budget = 0;
};

struct DaemonStatus {
  std::string version;
  int32_t pid = 0;
  std::chrono::nanoseconds uptime{};
  std::string socket;
  std::vector<std::string> backends;
  std::string cpu_kernels;
  int32_t threads = 0;
  int64_t kv_used_bytes = 0;
  int64_t kv_budget_bytes = 0;
  std::vector<ModelInfo> loaded_models;
  int32_t sessions = 0;  // of the calling user
  int32_t active_requests = 0;
  uint32_t caller_uid = 0;
  std::string caller_app;
  std::optional<NeuralEngineStatus> neural_engine;  // set when `backends` has "ane"
  bool caller_is_admin = false;
  std::string activated_by;  // "launchd" or "systemd"; empty if it made its own socket
  // These four paths are shown only to admins.
  std::string executable;
  std::string config_file;  // empty if it read none
  std::string state_dir;
  std::string hub_cache;

  int64_t weights_used_bytes = 0;
  int64_t weights_budget_bytes = 0;
};

// A call in flight.
struct RequestInfo {
  uint64_t id = 0;     // for Client::CancelRequest()
  std::string method;  // such as "Generate"
  uint32_t uid = 0;
  int32_t pid = 0;  // 0 when unknown
  std::string app;
  std::string model;                 // empty until it is known
  std::string session;               // shown only to its own user
  std::optional<Priority> priority;  // unset for a call that has none
  std::chrono::nanoseconds age{};
  std::optional<Progress> progress;  // what it waits for, if anything
  int32_t prompt_tokens = 0;
  int32_t generated_tokens = 0;
};

// The work of one app or one model since the daemon started.
struct Activity {
  std::string name;  // past a limit, further ones count together as "(others)"
  uint32_t uid = 0;  // an app's user
  int32_t active_requests = 0;
  // These five only grow, also during a reply, so two readings give a rate.
  int64_t requests = 0;
  int64_t failed_requests = 0;
  int64_t computed_tokens = 0;  // of prompts
  int64_t cached_tokens = 0;    // of prompts
  int64_t generated_tokens = 0;

  int64_t kv_bytes = 0;  // charged to an app now
};

struct ActivityReport {
  std::vector<Activity> apps;
  std::vector<Activity> models;
  std::chrono::nanoseconds uptime{};  // when the counts were read
};

}  // namespace anelm
