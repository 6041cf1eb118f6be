#pragma once

#include <chrono>
#include <filesystem>
#include <memory>

#include "daemon/backend/ane/device/device.h"

namespace anelmd::worker {

struct WorkerOptions {
  std::filesystem::path library;             // see ane::FindE5rtLibrary()
  std::filesystem::path program;             // if empty, FindWorker() of the running executable
  int program_budget = ane::kProgramBudget;  // more only for finding the system's own cap

  // A worker that takes longer than these is killed. The first dispatch of each program has the
  // longer limit, since the system finishes loading a program when it first runs.
  std::chrono::milliseconds start_timeout = std::chrono::seconds(30);
  std::chrono::milliseconds load_timeout = std::chrono::minutes(15);
  std::chrono::milliseconds run_timeout = std::chrono::seconds(30);
  std::chrono::milliseconds first_run_timeout = std::chrono::minutes(2);

  // A failed compile restarts the machine's compiler service, and a burst of them stalls every
  // app. So no load begins this soon after one, or after a worker died while loading.
  std::chrono::milliseconds compile_pause = std::chrono::seconds(15);

  // A lost worker is replaced at once. If its successors also die within a minute, the waits
  // start at this and double, up to 8 times as long.
  std::chrono::milliseconds restart_pause = std::chrono::milliseconds(500);
};

// anelm-worker beside `executable`, or in ../libexec.
absl::StatusOr<std::filesystem::path> FindWorker(const std::filesystem::path& executable);

// The device in a process of its own, so that a crash, an exception or a hang in the runtime loses
// only its programs. The next Load() then starts another worker. Fails if the first cannot start.
//
// A cancelled Load() returns at once, but a compile cannot be stopped: the next one waits for it.
// No worker outlives this process, however it ends.
absl::StatusOr<std::unique_ptr<ane::Device>> OpenWorkerDevice(WorkerOptions options);

}  // namespace anelmd::worker
