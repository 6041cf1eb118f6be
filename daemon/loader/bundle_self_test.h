#pragma once

#include "daemon/loader/model.h"
#include "daemon/loader/scrubber.h"
#include "daemon/loader/self_test_report.h"
#include "daemon/loader/turnstile.h"
#include "daemon/worker/bundle_launch.h"

namespace anelmd {

// What a bundle's self-test borrows from the daemon.
struct BundleTestSetting {
  const worker::BundlePlan& plan;
  const Model& model;
  Turnstile& compiler;
  Scrubber scrubber;
  bool simulated = false;
};

// `bundle` is a copy that serves nobody, or why it did not load. Fails only if it is cancelled.
absl::StatusOr<SelfTestReport> RunBundleSelfTest(const BundleTestSetting& setting,
                                                 absl::StatusOr<worker::LoadedBundle> bundle,
                                                 const ProgressCallback& progress,
                                                 const Cancellation& cancellation);

}  // namespace anelmd
