#include "daemon/loader/devices.h"

#include "absl/synchronization/mutex.h"
#include "daemon/backend/cpu/cpu_backend.h"
#include "daemon/backend/cpu/kernels/dispatch.h"
#include "daemon/backend/kv_layout.h"
#include "daemon/platform/host.h"

namespace anelmd {
namespace {

class MachineDevices final : public Devices {
 public:
  MachineDevices(const Settings& settings, std::unique_ptr<cpu::ThreadPool> pool,
                 std::unique_ptr<Engine> cpu_engine)
      : int8_(settings.weights != WeightsChoice::kFp16),
        ledger_(settings.kv_budget_bytes),
        pool_(std::move(pool)),
        cpu_engine_(std::move(cpu_engine)) {}

  absl::StatusOr<Placement> Place(const Model& model, const ProgressCallback& progress,
                                  const Cancellation& cancellation) override {
    if (ContextFor(model.spec) == 0) {
      return Error(Reason::kOutOfMemory,
                   "{} tokens of its KV cache take {}, but the budget is {}; raise --kv-budget",
                   kPageTokens, FormatBytes(KvLayout(model.spec).page_bytes()),
                   FormatBytes(ledger_.budget()));
    }
    ASSIGN_OR_RETURN(const ModelWeights weights, OpenWeights(model.location.folder, model.spec));
    const absl::MutexLock lock(&load_mutex_);
    ASSIGN_OR_RETURN(const auto packed, cpu::PackModel(kernels_, model.spec, weights,
                                                       {.int8 = int8_,
                                                        .threads = pool_->threads(),
                                                        .max_bytes = MemoryLeftForWeights(),
                                                        .progress = progress,
                                                        .cancellation = &cancellation}));
    packed_.push_back(packed);
    return Placement{cpu::MakeCpuBackend(kernels_, *pool_, packed, ledger_), cpu_engine_.get()};
  }

  [[nodiscard]] int ContextFor(const ModelSpec& spec) const override {
    return KvLayout(spec).TokensWithin(ledger_.budget(), spec.context_length);
  }

  [[nodiscard]] DeviceStatus Status() const override {
    return {{"cpu"},        kernels_.name,    pool_->threads(),
            ledger_.used(), ledger_.budget(), cpu_engine_->active_jobs()};
  }

 private:
  // The last quarter of memory is for KV caches and everything else.
  int64_t MemoryLeftForWeights() ABSL_EXCLUSIVE_LOCKS_REQUIRED(load_mutex_) {
    std::erase_if(packed_, [](const auto& model) { return model.expired(); });
    int64_t left = PhysicalMemoryBytes() / 4 * 3;
    for (const auto& weak : packed_) {
      if (const auto model = weak.lock()) left -= static_cast<int64_t>(model->memory.size());
    }
    return left;
  }

  const bool int8_;
  const cpu::Kernels& kernels_ = *cpu::SupportedKernels().front();
  KvLedger ledger_;
  const std::unique_ptr<cpu::ThreadPool> pool_;
  const std::unique_ptr<Engine> cpu_engine_;
  // Loads go one at a time, so that each knows what memory is left.
  absl::Mutex load_mutex_;
  std::vector<std::weak_ptr<const cpu::PackedModel>> packed_ ABSL_GUARDED_BY(load_mutex_);
};

}  // namespace

absl::StatusOr<std::unique_ptr<Devices>> OpenDevices(const Settings& settings) {
  if (settings.backend != BackendChoice::kAuto && settings.backend != BackendChoice::kCpu) {
    return Error(Reason::kInvalidRequest,
                 "this release has only the cpu backend; use --backend auto or cpu");
  }
  if (settings.weights == WeightsChoice::kInt4) {
    return Error(Reason::kInvalidRequest,
                 "the cpu backend has no int4 weights; use --weights int8 or fp16");
  }
  ASSIGN_OR_RETURN(auto pool, cpu::ThreadPool::Create(settings.threads));
  ASSIGN_OR_RETURN(auto engine, Engine::Start("anelm-engine"));
  return std::make_unique<MachineDevices>(settings, std::move(pool), std::move(engine));
}

}  // namespace anelmd
