#include "daemon/loader/devices.h"

#include "tests/scripted/script.h"

namespace anelmd {
namespace {

// The machine's own devices, with a scripted backend in the place of a scripted model's.
class ScriptingDevices final : public Devices {
 public:
  explicit ScriptingDevices(std::unique_ptr<Devices> real) : real_(std::move(real)) {}

  absl::StatusOr<Placement> Place(const Model& model, const ProgressCallback& progress,
                                  const Cancellation& cancellation) override {
    ASSIGN_OR_RETURN(Placement placement, real_->Place(model, progress, cancellation));
    const std::filesystem::path file = model.location.folder / "script.json";
    std::error_code error;
    if (!std::filesystem::exists(file, error)) return placement;
    placement.backend = std::make_shared<test::ScriptedBackend>(
        ledger_, test::ReadScript(file, model.tokenizer, model.defaults.end_tokens.back()),
        model.spec.vocab_size, model.spec.context_length);
    return placement;
  }

  [[nodiscard]] absl::StatusOr<Variant> VariantFor(const ModelOptions& options) const override {
    return real_->VariantFor(options);
  }
  [[nodiscard]] absl::StatusOr<std::vector<int64_t>> MemoryNeeds(const Model& model,
                                                                 bool fallback) const override {
    return real_->MemoryNeeds(model, fallback);
  }
  absl::StatusOr<Placement> PlaceFallback(const Model& model, const ProgressCallback& progress,
                                          const Cancellation& cancellation) override {
    return real_->PlaceFallback(model, progress, cancellation);
  }
  absl::StatusOr<SelfTestReport> SelfTest(const Model* model, const ProgressCallback& progress,
                                          const Cancellation& cancellation) override {
    return real_->SelfTest(model, progress, cancellation);
  }
  [[nodiscard]] int ContextFor(const ModelSpec& spec, const ModelOptions& options) const override {
    return real_->ContextFor(spec, options);
  }
  [[nodiscard]] DeviceStatus Status() const override { return real_->Status(); }
  void DropIdleCaches() override { real_->DropIdleCaches(); }
  void ReleaseLeftovers() override { real_->ReleaseLeftovers(); }
  std::unique_ptr<PressureWatch> WatchMemory(PressureHandler handler) override {
    return real_->WatchMemory(std::move(handler));
  }

 private:
  KvLedger ledger_{int64_t{1} << 30};
  std::unique_ptr<Devices> real_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Devices>> OpenScriptedDevices(const Settings& settings,
                                                             const Environment& environment) {
  ASSIGN_OR_RETURN(auto real, OpenDevices(settings, environment));
  return std::make_unique<ScriptingDevices>(std::move(real));
}

}  // namespace anelmd
