#include "daemon/loader/devices.h"

#include <spdlog/spdlog.h>

#include "daemon/backend/ane/device/e5rt_device.h"
#include "daemon/backend/kv_layout.h"
#include "daemon/loader/ane_forms.h"
#include "daemon/loader/cpu_device.h"
#include "daemon/loader/neural_engine.h"
#include "daemon/platform/host.h"
#include "daemon/platform/neural_engine.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

class MachineDevices final : public Devices {
 public:
  MachineDevices(const Settings& settings, std::unique_ptr<cpu::ThreadPool> pool)
      : settings_(settings),
        ledger_(settings.kv_budget_bytes),
        cpu_(std::move(pool), memory_, settings.state_dir / "weights", 20 * kGiB) {}

  // `library` is the Neural Engine's runtime, or why it is not used.
  absl::Status Start(const Environment& environment, const absl::StatusOr<fs::path>& library) {
    ASSIGN_OR_RETURN(cpu_engine_, Engine::Start("anelm-engine"));
    why_no_ane_ = library.status();
    if (!library.ok()) return absl::OkStatus();
    ane_.emplace(settings_, environment, *library, cpu_, memory_, ledger_);
    ASSIGN_OR_RETURN(ane_engine_, Engine::Start("anelm-ane"));
    Engine::ShareMemory(*cpu_engine_, *ane_engine_);
    return absl::OkStatus();
  }

  absl::StatusOr<Placement> Place(const Model& model, const ProgressCallback& progress,
                                  const Cancellation& cancellation) override {
    if (CpuContext(model.spec) == 0) {
      return Error(Reason::kOutOfMemory,
                   "{} tokens of its KV cache take {}, but the budget is {}; raise --kv-budget",
                   kPageTokens, FormatBytes(KvLayout(model.spec).page_bytes()),
                   FormatBytes(ledger_.budget()));
    }
    if (!ane_) return PlaceOnCpu(model, progress, cancellation);

    absl::StatusOr<Placement> neural = ane_->Place(model, progress, cancellation);
    if (neural.ok()) {
      neural->engine = ane_engine_.get();
      neural->cpu_context = CpuContext(model.spec);
      neural->may_fall_back = cpu_may_serve();
      return neural;
    }
    if (!WorthSteppingDown(neural.status())) return neural;
    const std::string reason =
        fmt::format("the Neural Engine cannot serve it: {}", MessageOf(neural.status()));
    if (!cpu_may_serve()) {
      return Error(ReasonOf(neural.status()),
                   "{}; use --backend auto to step down to the CPU, or see `anelmctl selftest`",
                   reason);
    }
    ASSIGN_OR_RETURN(Placement placement, PlaceFallback(model, progress, cancellation));
    placement.fallback_reason =
        reason + (placement.fallback_reason.empty() ? "" : "; ") + placement.fallback_reason;
    return placement;
  }

  absl::StatusOr<Placement> PlaceFallback(const Model& model, const ProgressCallback& progress,
                                          const Cancellation& cancellation) override {
    ASSIGN_OR_RETURN(Placement placement, PlaceOnCpu(model, progress, cancellation));
    placement.is_fallback = true;
    if (settings_.weights == WeightsChoice::kInt4) {
      placement.fallback_reason = "the CPU has no int4 weights, and uses int8";
    }
    return placement;
  }

  absl::StatusOr<SelfTestReport> SelfTest(const Model* model, const ProgressCallback& progress,
                                          const Cancellation& cancellation) override {
    if (!ane_) return WithContext(why_no_ane_, "there is nothing to test");
    return ane_->SelfTest(model, progress, cancellation);
  }

  [[nodiscard]] int ContextFor(const ModelSpec& spec) const override {
    return cpu_may_serve() ? CpuContext(spec) : std::min(CpuContext(spec), ane_->ContextFor(spec));
  }

  [[nodiscard]] DeviceStatus Status() const override {
    DeviceStatus status{.cpu_kernels = cpu_.kernels(),
                        .threads = cpu_.threads(),
                        .kv_used_bytes = ledger_.used(),
                        .kv_budget_bytes = ledger_.budget(),
                        .active_requests = cpu_engine_->active_jobs(),
                        .weights_budget_bytes = memory_.budget(),
                        .kv_used_by_quota = ledger_.UsedByQuota()};
    if (ane_) {
      status.backends.emplace_back("ane");
      status.active_requests += ane_engine_->active_jobs();
      status.neural_engine = ane_->Status();
    }
    if (cpu_may_serve()) status.backends.emplace_back("cpu");
    return status;
  }

 private:
  [[nodiscard]] bool cpu_may_serve() const { return settings_.backend != BackendChoice::kAne; }

  [[nodiscard]] int CpuContext(const ModelSpec& spec) const {
    return KvLayout(spec).TokensWithin(ledger_.budget(), spec.context_length);
  }

  absl::StatusOr<Placement> PlaceOnCpu(const Model& model, const ProgressCallback& progress,
                                       const Cancellation& cancellation) {
    ASSIGN_OR_RETURN(const ModelWeights weights, OpenWeights(model.location.folder, model.spec));
    ASSIGN_OR_RETURN(Placement placement, cpu_.Place(model.spec, weights, settings_.weights,
                                                     ledger_, progress, cancellation));
    placement.engine = cpu_engine_.get();
    return placement;
  }

  const Settings settings_;
  KvLedger ledger_;
  // The last quarter of memory is for KV caches and everything else.
  WeightMemory memory_{PhysicalMemoryBytes() / 4 * 3};
  CpuDevice cpu_;
  std::optional<NeuralEngine> ane_;
  absl::Status why_no_ane_;
  std::unique_ptr<Engine> cpu_engine_, ane_engine_;
};

absl::StatusOr<fs::path> FindRuntime(const Settings& settings, const Environment& environment) {
  if (settings.backend == BackendChoice::kCpu) {
    return Error(Reason::kInvalidRequest,
                 "anelmd runs with --backend cpu; start it with --backend auto or ane");
  }
  ASSIGN_OR_RETURN(fs::path library, ane::FindE5rtLibrary(environment));
  // The system's own libraries are in a cache, and are not files.
  if (std::error_code error;
      library != SystemE5rtLibrary() && !fs::is_regular_file(library, error)) {
    absl::Status missing =
        Error(Reason::kBackendFailed,
              "ANELM_E5RT_LIBRARY is {}, which is no file; correct or unset it", library.string());
    if (settings.backend == BackendChoice::kAne) return missing;
    // Each model then steps down, and says why.
    spdlog::warn("{}", MessageOf(missing));
  }
  return library;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Devices>> OpenDevices(const Settings& settings,
                                                     const Environment& environment) {
  if (settings.backend == BackendChoice::kCoreMl) {
    return Error(Reason::kInvalidRequest,
                 "this release has no coreml backend; use --backend auto, ane or cpu");
  }
  const absl::StatusOr<fs::path> library = FindRuntime(settings, environment);
  if (settings.backend == BackendChoice::kAne) RETURN_IF_ERROR(library.status());
  if (settings.weights == WeightsChoice::kInt4 && !library.ok()) {
    return Error(Reason::kInvalidRequest,
                 "the cpu backend has no int4 weights; use --weights int8 or fp16");
  }
  ASSIGN_OR_RETURN(auto pool, cpu::ThreadPool::Create(settings.threads));
  auto devices = std::make_unique<MachineDevices>(settings, std::move(pool));
  RETURN_IF_ERROR(devices->Start(environment, library));
  return devices;
}

}  // namespace anelmd
