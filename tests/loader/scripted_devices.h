#pragma once

#include <atomic>
#include <functional>
#include <memory>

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
        ContextFor(model.spec));
    return Placement{backend, engine.get()};
  }

  [[nodiscard]] int ContextFor(const ModelSpec& spec) const override { return spec.context_length; }
  [[nodiscard]] DeviceStatus Status() const override { return {}; }

  ScriptedBackend::Script script;
  std::function<absl::Status(const ProgressCallback&)> while_loading;
  std::atomic<int> loads = 0;
  KvLedger ledger{1'000'000};
  std::shared_ptr<ScriptedBackend> backend;  // the last one placed
  std::unique_ptr<Engine> engine = Must(Engine::Start("test-engine"));
};

}  // namespace anelmd::test
