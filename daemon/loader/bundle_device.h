#pragma once

#include <cstdint>
#include <memory>

#include "daemon/loader/ane_store.h"
#include "daemon/loader/devices.h"
#include "daemon/loader/scrubber.h"
#include "daemon/loader/turnstile.h"
#include "daemon/loader/weight_memory.h"
#include "daemon/worker/bundle_launch.h"

namespace anelmd {

// Puts ANEMLL's bundles on the Neural Engine through Core ML, each in a worker of its own.
// Thread-safe. What it is given must outlive it, and it must outlive its backends.
class BundleDevice {
 public:
  // WhyNoBundles() must be OK. `compiler` is the right to use the system's one compiler service.
  BundleDevice(const Settings& settings, const Environment& environment, Turnstile& compiler,
               WeightMemory& memory, KvLedger& ledger);

  // Blocks, perhaps for minutes. Fills in what a placement says of its backend, but no engine.
  absl::StatusOr<Placement> Place(const Model& model, const ProgressCallback& progress,
                                  const Cancellation& cancellation);

  absl::StatusOr<SelfTestReport> SelfTest(const Model& model, const ProgressCallback& progress,
                                          const Cancellation& cancellation);

 private:
  struct Lodging;

  absl::StatusOr<std::shared_ptr<const Lodging>> Reserve(const Model& model);
  absl::StatusOr<worker::LoadedBundle> Load(const Lodging& lodging,
                                            const ProgressCallback& progress,
                                            const Cancellation& cancellation);
  absl::StatusOr<coreml::CheckedRunner> Launch(const Lodging& lodging,
                                               const ProgressCallback& progress,
                                               const Cancellation& cancellation);

  const worker::BundleWorkerOptions options_;
  const bool simulated_;
  const Scrubber scrubber_;
  const ProgramStore store_;
  Turnstile& compiler_;
  WeightMemory& memory_;
  KvLedger& ledger_;
};

}  // namespace anelmd
