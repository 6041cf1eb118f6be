#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <string>
#include <thread>
#include <vector>

#include "daemon/loader/loader.h"
#include "daemon/loader/weight_memory.h"
#include "tests/backend/scripted_backend.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd::test {

// Keeps real books of memory, and no pointer to what it places.
class BudgetedDevices final : public Devices {
 public:
  static constexpr int64_t kBudget = 300;

  [[nodiscard]] absl::StatusOr<Variant> VariantFor(const ModelOptions& options) const override {
    return Variant{.weights = options.weights.value_or(WeightsChoice::kInt8)};
  }

  [[nodiscard]] absl::StatusOr<std::vector<int64_t>> MemoryNeeds(const Model& /*model*/,
                                                                 bool /*fallback*/) const override {
    return std::vector<int64_t>{next_bytes};
  }

  absl::StatusOr<Placement> Place(const Model& model, const ProgressCallback& progress,
                                  const Cancellation& cancellation) override {
    ++loads;
    const int64_t bytes = next_bytes;
    if (while_loading) RETURN_IF_ERROR(while_loading(progress, cancellation));
    const WeightMemory::Turn turn(memory);
    if (bytes > turn.left()) return Error(Reason::kOutOfMemory, "the device is full");
    const std::shared_ptr<Backend> backend(
        new ScriptedBackend(ledger_, {}, model.spec.vocab_size, model.spec.context_length),
        [this](Backend* gone) {
          delete gone;
          freed_by = std::this_thread::get_id();
        });
    turn.Charge(backend, bytes);
    Placement placement{.backend = backend, .charged_bytes = bytes};
    if (on_placed) on_placed(placement);
    return placement;
  }

  absl::StatusOr<Placement> PlaceFallback(const Model& model, const ProgressCallback& progress,
                                          const Cancellation& cancellation) override {
    return Place(model, progress, cancellation);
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

  [[nodiscard]] DeviceStatus Status() const override {
    return {.weights_used_bytes = memory.used(), .weights_budget_bytes = memory.budget()};
  }

  void DropIdleCaches() override { ++cache_drops; }

  void ReleaseLeftovers() override {}

  std::unique_ptr<PressureWatch> WatchMemory(PressureHandler handler) override {
    report_pressure = std::move(handler);
    return nullptr;
  }

  WeightMemory memory{kBudget};
  std::atomic<int64_t> next_bytes = 100;
  std::function<absl::Status(const ProgressCallback&, const Cancellation&)> while_loading;
  std::function<void(Placement&)> on_placed;
  PressureHandler report_pressure;
  std::atomic<int> loads = 0, cache_drops = 0;
  std::atomic<std::thread::id> freed_by;

 private:
  KvLedger ledger_{1000};
};

// A loader with a manual clock, and folders that are copies of one tiny model.
class LoaderFixture : public ::testing::Test {
 protected:
  using Names = std::vector<std::string>;

  // Made when it is first named.
  std::string Folder(const std::string& name) {
    const std::filesystem::path folder = root_ / "models" / name;
    if (std::filesystem::create_directories(folder)) {
      std::filesystem::copy(DataPath("models/llama2"), folder);
    }
    return folder.string();
  }

  std::shared_ptr<const Model> Open(const std::string& name) {
    return Must(catalog_.Open(admin_, name, {}, never_));
  }

  absl::StatusOr<Placement> Load(const std::string& folder, const Stay& stay = {}) {
    return loader_.Load(admin_, Open(Folder(folder)), {}, never_, stay);
  }

  void SetAlias(const Alias& alias) { ASSERT_TRUE(IsOk(catalog_.names().aliases().Set(alias))); }

  // The folders that are in memory once `time` has passed.
  Names LoadedAfter(std::chrono::seconds time = {}) {
    seconds_ += time.count();
    loader_.Reconsider();
    Names names;
    for (const LoadedModel& loaded : loader_.Loaded()) {
      names.push_back(loaded.model->location.folder.filename().string());
    }
    std::ranges::sort(names);
    return names;
  }

  const TempDir dir_;
  const std::filesystem::path root_ = std::filesystem::canonical(dir_.path());
  const Cancellation never_;
  const Caller admin_{.admin = true};
  const Settings settings_{.state_dir = root_ / "state",
                           .hub = {.cache = root_ / "cache", .offline = true},
                           .models = {.keep_alive = std::chrono::seconds(600)},
                           .access = {.model_folders = {root_ / "models/public"}}};
  std::atomic<int64_t> seconds_ = 1000;
  BudgetedDevices devices_;
  Catalog catalog_{settings_};
  Loader loader_{settings_, catalog_, devices_, [this] {
                   return std::chrono::steady_clock::time_point(std::chrono::seconds(seconds_));
                 }};
};

}  // namespace anelmd::test
