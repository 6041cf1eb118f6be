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
  absl::StatusOr<Placement> Place(const Model& model, const ProgressCallback& progress,
                                  const Cancellation& /*cancellation*/) override {
    ++loads;
    if (while_loading) RETURN_IF_ERROR(while_loading(progress));
    backend = std::make_shared<ScriptedBackend>(
        ledger, [this](auto history) { return script(history); }, model.spec.vocab_size,
        neural_context.value_or(ContextFor(model.spec)));
    return Placement{.backend = backend,
                     .engine = engine.get(),
                     .cpu_context = neural_context ? ContextFor(model.spec) : 0,
                     .may_fall_back = neural_context.has_value()};
  }

  absl::StatusOr<Placement> PlaceFallback(const Model& model, const ProgressCallback& /*progress*/,
                                          const Cancellation& /*cancellation*/) override {
    ++fallback_loads;
    RETURN_IF_ERROR(fallback_failure);
    fallback = std::make_shared<ScriptedBackend>(
        ledger, [this](auto history) { return script(history); }, model.spec.vocab_size,
        ContextFor(model.spec));
    return Placement{fallback, fallback_engine.get()};
  }

  absl::StatusOr<SelfTestReport> SelfTest(const Model* /*model*/,
                                          const ProgressCallback& /*progress*/,
                                          const Cancellation& /*cancellation*/) override {
    return SelfTestReport();
  }

  [[nodiscard]] int ContextFor(const ModelSpec& spec) const override { return spec.context_length; }
  [[nodiscard]] DeviceStatus Status() const override { return {}; }

  ScriptedBackend::Script script;
  std::function<absl::Status(const ProgressCallback&)> while_loading;
  std::atomic<int> loads = 0;
  KvLedger ledger{1'000'000};
  std::shared_ptr<ScriptedBackend> backend;  // the last one placed
  std::unique_ptr<Engine> engine = Must(Engine::Start("test-engine"));

  // If set, a model is placed as on the Neural Engine: it holds this much, and may fall back.
  std::optional<int> neural_context;
  absl::Status fallback_failure;
  std::atomic<int> fallback_loads = 0;
  std::shared_ptr<ScriptedBackend> fallback;
  std::unique_ptr<Engine> fallback_engine = Must(Engine::Start("test-fallback"));
};

}  // namespace anelmd::test
