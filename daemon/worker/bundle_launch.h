#pragma once

#include <filesystem>
#include <memory>
#include <utility>
#include <vector>

#include "daemon/backend/coreml/self_check.h"
#include "daemon/base/progress.h"
#include "daemon/model/bundle_meta.h"
#include "daemon/worker/bundle_worker.h"

// From a bundle's files to a worker that has passed its check. Every call blocks.
namespace anelmd::worker {

struct BundlePlan {
  BundleWorkerOptions worker;
  std::filesystem::path folder;
  BundleMeta meta;
  std::filesystem::path scratch;  // for unzipped and compiled parts, which later loads reuse
  std::vector<TokenId> text;      // for the self-check; not empty
  int least_vocabulary = 0;       // the head must cover every token that a request may hold
};

struct LoadedBundle {
  std::unique_ptr<BundleWorker> worker;
  std::vector<std::pair<coreml::Role, std::filesystem::path>> functions;  // that were loaded
  absl::Status prefill;  // why the bundle does without it, if it does
};

// A first load can take minutes.
absl::StatusOr<LoadedBundle> LoadBundle(const BundlePlan& plan, const ProgressCallback& progress,
                                        const Cancellation& cancellation);

absl::StatusOr<coreml::Agreement> MeasureBundle(const BundlePlan& plan, const LoadedBundle& bundle,
                                                const Cancellation& cancellation);

// Measures and approves it, and logs the result.
absl::StatusOr<coreml::CheckedRunner> CheckBundle(const BundlePlan& plan, LoadedBundle bundle,
                                                  const Cancellation& cancellation);

}  // namespace anelmd::worker
