#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "daemon/loader/ane_model.h"
#include "daemon/loader/ane_workers.h"
#include "daemon/loader/devices.h"
#include "daemon/loader/scrubber.h"

namespace anelmd {

// Puts models on the Neural Engine, once they have proved their numbers there. Its worker starts
// with the first. Thread-safe. What it is given must outlive it, and it must outlive its backends.
class NeuralEngine {
 public:
  NeuralEngine(const Settings& settings, const Environment& environment,
               const std::filesystem::path& library, CpuDevice& cpu, WeightMemory& memory,
               KvLedger& ledger);

  // Blocks, perhaps for minutes. Fills in what a placement says of its backend, but no engine.
  absl::StatusOr<Placement> Place(const Model& model, const Variant& variant,
                                  const ProgressCallback& progress,
                                  const Cancellation& cancellation);

  absl::StatusOr<SelfTestReport> SelfTest(const Model* model, const ProgressCallback& progress,
                                          const Cancellation& cancellation);

  // The most slots that a model of this shape would get if it had the device to itself.
  [[nodiscard]] int ContextFor(const ModelSpec& spec, const Variant& variant) const;

  // About the least memory in which it could be placed. Nothing if the whole budget is too little.
  [[nodiscard]] std::optional<int64_t> LeastMemory(const ModelSpec& spec,
                                                   const Variant& variant) const;

  [[nodiscard]] NeuralEngineStatus Status() const;

  Turnstile& compiler() { return workers_.compiler(); }

 private:
  struct Share;

  [[nodiscard]] std::shared_ptr<ane::Device> device() const;
  absl::StatusOr<std::shared_ptr<ane::Device>> Start();
  [[nodiscard]] std::vector<ane::Form> AllowedForms() const;
  [[nodiscard]] absl::StatusOr<ane::Compiler> Size(const ModelSpec& spec,
                                                   const Variant& variant) const;
  // Refuses what cannot fit, before any weight is read.
  absl::Status CheckSize(const ModelSpec& spec, const Variant& variant) const;
  absl::StatusOr<std::shared_ptr<const Share>> Reserve(const AneModel& model,
                                                       const Variant& variant);
  absl::StatusOr<Placement> Choose(const AneModel& model, const Variant& variant,
                                   const std::string& name,
                                   const std::shared_ptr<const ProgramRoot>& root,
                                   const ProgressCallback& progress,
                                   const Cancellation& cancellation);

  const FormChoice form_;
  const std::optional<ane::WeightFormat> format_;  // for self-tests
  const Scrubber scrubber_;
  CpuDevice& cpu_;
  WeightMemory& memory_;
  KvLedger& ledger_;
  const ProgramStore store_;
  Workers workers_;
  const std::shared_ptr<ane::Tenants> tenants_ = std::make_shared<ane::Tenants>();

  // Loads and self-tests take turns, so that a self-test knows what is being served.
  Turnstile turnstile_;
  std::vector<std::weak_ptr<const Share>> shares_;  // guarded by `turnstile_`
  mutable absl::Mutex mutex_;
  std::shared_ptr<ane::Device> device_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace anelmd
