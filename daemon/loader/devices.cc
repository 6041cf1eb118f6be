#include "daemon/loader/devices.h"

#include <spdlog/spdlog.h>

#include "daemon/backend/ane/device/e5rt_device.h"
#include "daemon/backend/kv_layout.h"
#include "daemon/loader/ane_forms.h"
#include "daemon/loader/background.h"
#include "daemon/loader/bundle_device.h"
#include "daemon/loader/bundle_support.h"
#include "daemon/loader/cpu_device.h"
#include "daemon/loader/neural_engine.h"
#include "daemon/platform/heap.h"
#include "daemon/platform/neural_engine.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

class MachineDevices final : public Devices {
 public:
  MachineDevices(const Settings& settings, std::unique_ptr<cpu::ThreadPool> pool)
      : settings_(settings),
        ledger_(settings.kv_budget_bytes),
        cpu_(std::move(pool), memory_, settings.state_dir / "weights", settings.models.disk_bytes) {
  }

  // `library` is the Neural Engine's runtime, or why it is not used.
  absl::Status Start(const Environment& environment, const absl::StatusOr<fs::path>& library) {
    ASSIGN_OR_RETURN(cpu_engine_, Engine::Start("anelm-engine"));
    why_no_ane_ = library.status();
    if (library.ok()) ane_.emplace(settings_, environment, *library, cpu_, memory_, ledger_);
    why_no_bundles_ = WhyNoBundles(settings_, environment);
    if (why_no_bundles_.ok()) {
      bundles_.emplace(settings_, environment, ane_ ? ane_->compiler() : compiler_, memory_,
                       ledger_);
    }
    if (!ane_ && !bundles_) return absl::OkStatus();
    // Both of the Neural Engine's backends take their turns on this one thread.
    ASSIGN_OR_RETURN(ane_engine_, Engine::Start("anelm-ane"));
    Engine::ShareMemory(*cpu_engine_, *ane_engine_);
    return absl::OkStatus();
  }

  [[nodiscard]] absl::StatusOr<Variant> VariantFor(const ModelOptions& options) const override {
    Variant variant{options.backend.value_or(settings_.backend),
                    options.weights.value_or(settings_.weights)};
    if (!ane_ && variant.backend != BackendChoice::kCoreMl) {
      if (variant.backend == BackendChoice::kAne) {
        return WithContext(why_no_ane_, "the alias asks for the Neural Engine");
      }
      variant.backend = BackendChoice::kCpu;
    }
    return variant;
  }

  [[nodiscard]] absl::StatusOr<std::vector<int64_t>> MemoryNeeds(const Model& model,
                                                                 bool fallback) const override {
    ASSIGN_OR_RETURN(const Variant variant, VariantFor(model.options));
    if (variant.backend == BackendChoice::kCoreMl) {
      RETURN_IF_ERROR(CheckSuitsCoreMl(model));
      ASSIGN_OR_RETURN(const int64_t bytes, MemoryOfBundle(model.location.folder, *model.bundle));
      return std::vector{bytes};
    }
    if (CpuContext(model.spec) == 0) {
      return Error(Reason::kOutOfMemory,
                   "{} tokens of its KV cache take {}, but the budget is {}; raise --kv-budget",
                   kPageTokens, FormatBytes(KvLayout(model.spec).page_bytes()),
                   FormatBytes(ledger_.budget()));
    }
    ASSIGN_OR_RETURN(const ModelWeights weights, OpenWeights(model.location.folder, model.spec));
    std::vector<int64_t> needs;
    if (variant.backend != BackendChoice::kCpu && !fallback) {
      if (const auto least = ane_->LeastMemory(model.spec, variant)) needs.push_back(*least);
    }
    if (variant.backend != BackendChoice::kAne) {
      needs.push_back(cpu::PackedSize(weights, variant.weights));
    }
    return needs;
  }

  absl::StatusOr<Placement> Place(const Model& model, const ProgressCallback& progress,
                                  const Cancellation& cancellation) override {
    ASSIGN_OR_RETURN(const Variant variant, VariantFor(model.options));
    if (variant.backend == BackendChoice::kCpu) {
      return PlaceOnCpu(model, variant, progress, cancellation);
    }
    if (variant.backend == BackendChoice::kCoreMl) {
      RETURN_IF_ERROR(CheckSuitsCoreMl(model));
      ASSIGN_OR_RETURN(Placement placement, bundles_->Place(model, progress, cancellation));
      placement.engine = ane_engine_.get();
      return placement;
    }
    const bool cpu_may_serve = variant.backend == BackendChoice::kAuto;
    absl::StatusOr<Placement> neural = ane_->Place(model, variant, progress, cancellation);
    if (neural.ok()) {
      neural->engine = ane_engine_.get();
      neural->cpu_context = CpuContext(model.spec);
      neural->may_fall_back = cpu_may_serve;
      return neural;
    }
    if (!WorthSteppingDown(neural.status())) return neural;
    const std::string reason =
        fmt::format("the Neural Engine cannot serve it: {}", MessageOf(neural.status()));
    if (!cpu_may_serve) {
      return Error(ReasonOf(neural.status()),
                   "{}; use --backend auto to step down to the CPU, or see `anelmctl selftest`",
                   reason);
    }
    ASSIGN_OR_RETURN(Placement placement, PlaceFallback(model, progress, cancellation));
    placement.fallback_reason =
        reason + (placement.fallback_reason.empty() ? "" : "; ") + placement.fallback_reason;
    placement.crowded_out = LacksProgramSlots(neural.status());
    return placement;
  }

  absl::StatusOr<Placement> PlaceFallback(const Model& model, const ProgressCallback& progress,
                                          const Cancellation& cancellation) override {
    ASSIGN_OR_RETURN(const Variant variant, VariantFor(model.options));
    ASSIGN_OR_RETURN(Placement placement, PlaceOnCpu(model, variant, progress, cancellation));
    placement.is_fallback = true;
    return placement;
  }

  absl::StatusOr<SelfTestReport> SelfTest(const Model* model, const ProgressCallback& progress,
                                          const Cancellation& cancellation) override {
    if (model != nullptr && model->bundle) {
      if (!bundles_) return WithContext(why_no_bundles_, "cannot test " + model->name());
      return bundles_->SelfTest(*model, progress, cancellation);
    }
    if (!ane_ && bundles_) {
      return Error(Reason::kInvalidRequest,
                   "only Core ML can be tested here; name an ANEMLL bundle");
    }
    if (!ane_) return WithContext(why_no_ane_, "there is nothing to test");
    return ane_->SelfTest(model, progress, cancellation);
  }

  [[nodiscard]] int ContextFor(const ModelSpec& spec, const ModelOptions& options) const override {
    const absl::StatusOr<Variant> variant = VariantFor(options);
    if (!variant.ok() || variant->backend != BackendChoice::kAne) return CpuContext(spec);
    return std::min(CpuContext(spec), ane_->ContextFor(spec, *variant));
  }

  [[nodiscard]] DeviceStatus Status() const override {
    DeviceStatus status{.cpu_kernels = cpu_.kernels(),
                        .threads = cpu_.threads(),
                        .kv_used_bytes = ledger_.used(),
                        .kv_budget_bytes = ledger_.budget(),
                        .active_requests = cpu_engine_->active_jobs(),
                        .weights_used_bytes = memory_.used(),
                        .weights_budget_bytes = memory_.budget(),
                        .kv_used_by_quota = ledger_.UsedByQuota()};
    if (ane_) {
      status.backends.emplace_back("ane");
      status.neural_engine = ane_->Status();
    }
    if (bundles_) status.backends.emplace_back("coreml");
    if (ane_engine_) status.active_requests += ane_engine_->active_jobs();
    if (settings_.backend == BackendChoice::kAuto || settings_.backend == BackendChoice::kCpu) {
      status.backends.emplace_back("cpu");
    }
    return status;
  }

  void DropIdleCaches() override {
    cpu_engine_->DropIdleCaches();
    if (ane_engine_) ane_engine_->DropIdleCaches();
  }

  void ReleaseLeftovers() override {
    cpu_.Flush();
    cpu_.DropOrphans();
  }

  std::unique_ptr<PressureWatch> WatchMemory(PressureHandler handler) override {
    auto watch = WatchMemoryPressure(std::move(handler));
    if (watch.ok()) return *std::move(watch);
    spdlog::info("memory pressure will go unnoticed: {}", MessageOf(watch.status()));
    return nullptr;
  }

 private:
  [[nodiscard]] absl::Status CheckSuitsCoreMl(const Model& model) const {
    if (model.bundle) return why_no_bundles_;
    return Error(Reason::kModelUnsupported,
                 "the coreml backend runs only ANEMLL bundles, and this is none; name a bundle, or "
                 "use the backend auto");
  }

  [[nodiscard]] int CpuContext(const ModelSpec& spec) const {
    return KvLayout(spec).TokensWithin(ledger_.budget(), spec.context_length);
  }

  absl::StatusOr<Placement> PlaceOnCpu(const Model& model, const Variant& variant,
                                       const ProgressCallback& progress,
                                       const Cancellation& cancellation) {
    ASSIGN_OR_RETURN(const ModelWeights weights, OpenWeights(model.location.folder, model.spec));
    const auto place = [&] {
      return cpu_.Place(model.spec, weights, variant.weights, ledger_, progress, cancellation);
    };
    ASSIGN_OR_RETURN(Placement placement, RunBehindStreams(memory_, place));
    placement.engine = cpu_engine_.get();
    placement.charged_bytes = placement.backend->info().weight_bytes;
    return placement;
  }

  const Settings settings_;
  KvLedger ledger_;
  WeightMemory memory_{settings_.models.memory_budget_bytes};
  CpuDevice cpu_;
  std::optional<NeuralEngine> ane_;
  Turnstile compiler_;  // if there is no `ane_`, which has one
  std::optional<BundleDevice> bundles_;
  absl::Status why_no_ane_, why_no_bundles_;
  std::unique_ptr<Engine> cpu_engine_, ane_engine_;
};

absl::StatusOr<fs::path> FindRuntime(const Settings& settings, const Environment& environment) {
  if (settings.backend == BackendChoice::kCpu || settings.backend == BackendChoice::kCoreMl) {
    return Error(Reason::kInvalidRequest,
                 "anelmd runs with --backend {}; start it with --backend auto or ane",
                 settings.backend == BackendChoice::kCpu ? "cpu" : "coreml");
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
  KeepHeapLean();
  if (settings.backend == BackendChoice::kCoreMl) {
    if (const auto runtime = OpenCoreMl(environment); !runtime.ok()) {
      return Error(Reason::kInvalidRequest,
                   "--backend coreml needs Core ML on macOS 15 or later ({}); use --backend auto",
                   MessageOf(runtime.status()));
    }
  }
  const absl::StatusOr<fs::path> library = FindRuntime(settings, environment);
  if (settings.backend == BackendChoice::kAne) RETURN_IF_ERROR(library.status());
  ASSIGN_OR_RETURN(auto pool, cpu::ThreadPool::Create(settings.threads));
  auto devices = std::make_unique<MachineDevices>(settings, std::move(pool));
  RETURN_IF_ERROR(devices->Start(environment, library));
  return devices;
}

}  // namespace anelmd
