#pragma once

#include <chrono>
#include <memory>

#include "daemon/loader/turnstile.h"
#include "daemon/worker/worker_device.h"

namespace anelmd {

// Starts workers. The system has one compiler service, so they compile one at a time, and all wait
// out the pause after any one's failure. Thread-safe. It must outlive its devices.
class Workers {
 public:
  explicit Workers(worker::WorkerOptions options) : options_(std::move(options)) {}

  absl::StatusOr<std::shared_ptr<ane::Device>> Start(int program_budget = ane::kProgramBudget);

  // The right to use the compiler service, which Core ML's loads need too.
  Turnstile& compiler() { return compiler_; }

 private:
  class Device;

  const worker::WorkerOptions options_;
  Turnstile compiler_;
  std::chrono::steady_clock::time_point pause_ends_;  // guarded by `compiler_`
};

}  // namespace anelmd
