#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "daemon/loader/devices.h"
#include "tests/backend/scripted_backend.h"
#include "tests/support/status_matchers.h"

namespace anelmd::test {

// Places every model on a scripted backend, run by a real engine.
class ScriptedDevices final : public Devices {
 public:
  [[nodiscard]] absl::StatusOr<Variant> VariantFor(const ModelOptions& options) const override {
    return Variant{options.backend.value_or(BackendChoice::kAuto),
                   options.weights.value_or(WeightsChoice::kAuto)};
  }

  [[nodiscard]] absl::StatusOr<std::vector<int64_t>> MemoryNeeds(const Model& /*model*/,
                                                                 bool /*fallback*/) const override {
    return std::vector<int64_t>();
  }

  absl::StatusOr<Placement> Place(const Model& model, const ProgressCallback& progress,
                                  const Cancellation& /*cancellation*/) override {
    ++loads;
    if (while_loading) RETURN_IF_ERROR(while_loading(progress));
    backend = std::make_shared<ScriptedBackend>(
        ledger, [this](auto history) { return script(history); }, model.spec.vocab_size,
        neural_context.value_or(model.spec.context_length));
    return Placement{.backend = backend,
                     .engine = engine.get(),
                     .cpu_context = neural_context ? model.spec.context_length : 0,
                     .may_fall_back = neural_context.has_value()};
  }

  absl::StatusOr<Placement> PlaceFallback(const Model& model, const ProgressCallback& /*progress*/,
                                          const Cancellation& /*cancellation*/) override {
    ++fallback_loads;
    if (while_falling_back) while_falling_back();
    RETURN_IF_ERROR(fallback_failure);
    fallback = std::make_shared<ScriptedBackend>(
        ledger, [this](auto history) { return script(history); }, model.spec.vocab_size,
        model.spec.context_length);
    return Placement{fallback, fallback_engine.get()};
  }

  absl::StatusOr<SelfTestReport> SelfTest(const Model* /*model*/,
                                          const ProgressCallback& /*progress*/,
                                          const Cancellation& /*cancellation*/) override {
    return SelfTestReport();
  }

  [[nodiscard]] int ContextFor(const ModelSpec& spec,
                               const ModelOptions& /*options*/) const override {
    return spec.context_length;
  }
  [[nodiscard]] DeviceStatus Status() const override { return {}; }

  void DropIdleCaches() override {
    engine->DropIdleCaches();
    fallback_engine->DropIdleCaches();
  }

  void ReleaseLeftovers() override {}

  std::unique_ptr<PressureWatch> WatchMemory(PressureHandler handler) override {
    report_pressure = std::move(handler);
    return nullptr;
  }

  PressureHandler report_pressure;  // to the last loader made

  ScriptedBackend::Script script;
  std::function<absl::Status(const ProgressCallback&)> while_loading;
  std::atomic<int> loads = 0;
  KvLedger ledger{1'000'000};
  std::shared_ptr<ScriptedBackend> backend;  // the last one placed
  std::unique_ptr<Engine> engine = Must(Engine::Start("test-engine"));

  // If set, a model is placed as on the Neural Engine: it holds this much, and may fall back.
  std::optional<int> neural_context;
  std::function<void()> while_falling_back;
  absl::Status fallback_failure;
  std::atomic<int> fallback_loads = 0;
  std::shared_ptr<ScriptedBackend> fallback;
  std::unique_ptr<Engine> fallback_engine = Must(Engine::Start("test-fallback"));
};

}  // namespace anelmd::test
