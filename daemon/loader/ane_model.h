#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "daemon/backend/ane/ane_backend.h"
#include "daemon/loader/ane_check.h"
#include "daemon/loader/ane_store.h"
#include "daemon/loader/cpu_device.h"

namespace anelmd {

// A model's weights fitted to a chip, and the CPU's logits for those very weights. Cheap to copy.
struct AneModel {
  ModelSpec spec;
  ane::Compiler compiler;
  std::shared_ptr<const Reference> reference;

  // Blocks. The CPU's copy of the weights is gone again when it returns.
  static absl::StatusOr<AneModel> Fit(const ModelSpec& spec, const ModelWeights& weights,
                                      const Tokenizer* tokenizer, ane::Chip chip,
                                      ane::WeightFormat format, CpuDevice& cpu,
                                      const ProgressCallback& progress,
                                      const Cancellation& cancellation);

  [[nodiscard]] int64_t disk_bytes() const;
};

// What the head and some shapes take together.
ane::Footprint FootprintOf(const ane::Compiler& compiler, std::span<const ane::Shape> shapes);

struct CheckedOptions {
  ane::Form form = ane::Form::kLean;
  std::vector<ane::Shape> ladder;
  std::shared_ptr<const ProgramRoot> root;
  // Told each check's result, on the loading thread. The backend keeps it, with what it holds.
  std::function<void(ane::Shape, const Agreement&)> on_check;
  std::shared_ptr<ane::Tenants> tenants;  // may be null
};

// A backend in which each shape, whenever it is loaded, must pass the self-check before it serves.
// One that fails is deleted from the root. Blocks until the first has passed.
absl::StatusOr<std::shared_ptr<ane::AneBackend>> LoadChecked(
    const std::shared_ptr<ane::Device>& device, const AneModel& model, CheckedOptions options,
    KvLedger& ledger, const ProgressCallback& progress, const Cancellation& cancellation);

}  // namespace anelmd
