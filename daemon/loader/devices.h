#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/backend/kv_ledger.h"
#include "daemon/base/cancel.h"
#include "daemon/base/progress.h"
#include "daemon/config/settings.h"
#include "daemon/loader/model.h"
#include "daemon/loader/placement.h"
#include "daemon/loader/self_test_report.h"
#include "daemon/platform/environment.h"
#include "daemon/platform/memory_pressure.h"

namespace anelmd {

struct NeuralEngineStatus {
  bool started = false;
  std::string chip;
  bool simulated = false;
  int programs_loaded = 0;
  int program_budget = 0;
};

struct DeviceStatus {
  std::vector<std::string> backends;
  std::string cpu_kernels;
  int threads = 0;
  int64_t kv_used_bytes = 0;
  int64_t kv_budget_bytes = 0;
  int active_requests = 0;
  std::optional<NeuralEngineStatus> neural_engine;
  int64_t weights_used_bytes = 0;
  int64_t weights_budget_bytes = 0;
  std::map<std::string, int64_t> kv_used_by_quota;  // by Quota::key
};

// Where and how a model is to be held. Names whose variants are equal share one copy of it.
struct Variant {
  BackendChoice backend = BackendChoice::kAuto;
  WeightsChoice weights = WeightsChoice::kAuto;

  friend bool operator==(const Variant&, const Variant&) = default;
};

// What this machine computes on. Thread-safe. It must outlive every placement and context.
class Devices {
 public:
  virtual ~Devices() = default;

  // What these options come to with the daemon's settings. Fails if they ask for what cannot be
  // had. Brief.
  [[nodiscard]] virtual absl::StatusOr<Variant> VariantFor(const ModelOptions& options) const = 0;

  // The same for one model, with the choices that come to the same for it made equal.
  [[nodiscard]] absl::StatusOr<Variant> VariantOf(const ModelSummary& model,
                                                  const ModelOptions& options) const {
    ASSIGN_OR_RETURN(Variant variant, VariantFor(model.Adjusted(options)));
    if (variant.backend == BackendChoice::kCpu && variant.weights == WeightsChoice::kAuto) {
      variant.weights = model.is_gguf ? WeightsChoice::kFp16 : WeightsChoice::kInt8;
    }
    return variant;
  }

  // The memory that must be free for each way of placing it, best first. Reads no weights. Fails
  // if it could not be placed however much were free.
  [[nodiscard]] virtual absl::StatusOr<std::vector<int64_t>> MemoryNeeds(const Model& model,
                                                                         bool fallback) const = 0;

  // Chooses a backend and reads the model's weights into it. Blocks.
  virtual absl::StatusOr<Placement> Place(const Model& model, const ProgressCallback& progress,
                                          const Cancellation& cancellation) = 0;

  // The same on the CPU, for the conversations that leave a placement which may fall back.
  virtual absl::StatusOr<Placement> PlaceFallback(const Model& model,
                                                  const ProgressCallback& progress,
                                                  const Cancellation& cancellation) = 0;

  // Tests the Neural Engine with `model`, whose weights are in its folder, or else with a small
  // random one. Blocks, and loads wait for it. A test that fails is a finding, not an error.
  virtual absl::StatusOr<SelfTestReport> SelfTest(const Model* model,
                                                  const ProgressCallback& progress,
                                                  const Cancellation& cancellation) = 0;

  // The context that a model of this shape would get.
  [[nodiscard]] virtual int ContextFor(const ModelSpec& spec,
                                       const ModelOptions& options) const = 0;

  [[nodiscard]] virtual DeviceStatus Status() const = 0;

  // Has every engine empty the caches that no job is using.
  virtual void DropIdleCaches() = 0;

  // Waits for background work that holds an unloaded model's memory, and deletes what is kept on
  // disk for models whose files are gone.
  virtual void ReleaseLeftovers() = 0;

  // Null if the system will not tell.
  virtual std::unique_ptr<PressureWatch> WatchMemory(PressureHandler handler) = 0;
};

// Fails if the settings ask for a backend or a weight format that cannot be had.
absl::StatusOr<std::unique_ptr<Devices>> OpenDevices(const Settings& settings,
                                                     const Environment& environment);

}  // namespace anelmd
