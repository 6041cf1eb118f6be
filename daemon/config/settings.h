#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "daemon/base/units.h"

namespace anelmd {

enum class BackendChoice : uint8_t { kAuto, kAne, kCoreMl, kCpu };

// How weights are held in memory. kFp16 means 16 bits: a bf16 file stays bf16.
enum class WeightsChoice : uint8_t { kAuto, kFp16, kInt8, kInt4 };

// The form of a model's programs for the Neural Engine.
enum class FormChoice : uint8_t { kAuto, kLean, kConservative };

struct HubSettings {
  std::string endpoint = "https://huggingface.co";  // no trailing slash
  std::filesystem::path cache;
  std::string token;  // if empty, `token_file` is read at each pull
  std::filesystem::path token_file;
  bool offline = false;
};

// One app's own limits, where they differ from those for every app.
struct AppLimits {
  std::optional<int> connections, calls, sessions;
  std::optional<int64_t> kv_bytes;
};

// Bounds on what callers may ask for. quota.h says which of them hold for a caller.
struct Limits {
  int connections_per_user = 256;
  int calls_per_user = 256;  // in flight at once, whether running or queued
  int sessions_per_user = 4096;
  int64_t request_bytes = 16 * kMiB;
  std::chrono::seconds session_idle = std::chrono::hours(24);
  std::optional<int64_t> kv_bytes_per_user;  // by default only the KV budget bounds it

  int connections_per_app = 128;
  int calls_per_app = 128;
  int sessions_per_app = 2048;
  std::optional<int64_t> kv_bytes_per_app;
  std::map<std::string, AppLimits> apps;  // by executable's name, or by label
};

struct ModelSettings {
  int64_t memory_budget_bytes = 0;  // for all weights
  int64_t disk_bytes = 20 * kGiB;   // for packed weights; 0 for none
  std::chrono::seconds keep_alive = std::chrono::minutes(10);
};

// What callers who are not admins may do with models.
struct AccessSettings {
  std::vector<std::filesystem::path> model_folders;  // they may name the models under these
  bool everyone_downloads = false;
  std::vector<uint32_t> download_users;
  int64_t download_bytes_per_user = 20 * kGiB;
};

struct AneSettings {
  std::chrono::seconds timeout = std::chrono::seconds(30);  // of a step
  std::chrono::seconds compile_pause = std::chrono::seconds(15);
  int64_t disk_bytes = 20 * kGiB;
};

// Everything resolved: no path is empty and no number means "choose for me".
struct Settings {
  std::filesystem::path socket;
  uint16_t socket_mode = 0600;
  std::filesystem::path state_dir;
  BackendChoice backend = BackendChoice::kAuto;
  WeightsChoice weights = WeightsChoice::kAuto;
  FormChoice ane_form = FormChoice::kAuto;
  int threads = 1;
  int64_t kv_budget_bytes = 0;
  std::string log_level = "info";
  std::optional<std::filesystem::path> log_file;  // in place of standard error
  HubSettings hub;
  Limits limits;
  AneSettings ane;
  ModelSettings models;
  AccessSettings access;
  int64_t snapshot_disk_bytes = 4 * kGiB;  // 0 for no KV snapshots
  // How long a daemon that was started through its socket may be unused. Unset for ever.
  std::optional<std::chrono::seconds> idle_exit = std::chrono::minutes(30);
  // How long replies in progress may take to finish when the daemon is told to stop.
  std::chrono::seconds stop_grace = std::chrono::seconds(30);
};

}  // namespace anelmd
