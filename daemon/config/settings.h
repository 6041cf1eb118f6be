#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>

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

// Bounds on what callers may ask for.
struct Limits {
  int connections_per_user = 256;
  int calls_per_user = 256;  // in flight at once
  int sessions_per_user = 4096;
  int64_t request_bytes = 16 * kMiB;
  std::chrono::seconds session_idle = std::chrono::hours(24);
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
  HubSettings hub;
  Limits limits;
  AneSettings ane;
};

}  // namespace anelmd
