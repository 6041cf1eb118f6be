#pragma once

#include <optional>

#include "daemon/loader/ane_model.h"
#include "daemon/loader/ane_workers.h"
#include "daemon/loader/model.h"
#include "daemon/loader/scrubber.h"
#include "daemon/loader/self_test_report.h"

namespace anelmd {

// What a self-test borrows from the daemon.
struct SelfTestSetting {
  Workers& workers;
  CpuDevice& cpu;
  WeightMemory& memory;
  const ProgramStore& store;
  std::optional<ane::WeightFormat> format;  // for the model; by default, the chip's own
  int programs_in_use = 0;                  // by the models that are being served
  bool idle = true;                         // no model is on the device, so none may load more
  Scrubber scrubber;
};

// Runs in workers of its own, so that a crash costs no session its programs. Fails only if it is
// cancelled. `model` may be null.
absl::StatusOr<SelfTestReport> RunSelfTest(const SelfTestSetting& setting, const Model* model,
                                           const ProgressCallback& progress,
                                           const Cancellation& cancellation);

}  // namespace anelmd
