#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "daemon/base/caller.h"
#include "daemon/config/settings.h"
#include "daemon/hub/hub.h"
#include "daemon/loader/model.h"

namespace anelmd {

// Models by name, short of loading them. Thread-safe. Calls may block on the disk, and those that
// take a cancellation on the network.
class Catalog {
 public:
  explicit Catalog(const Settings& settings) : hub_(settings.hub) {}

  // Uses the cache if it can, and otherwise downloads all but the weights.
  absl::StatusOr<std::shared_ptr<const Model>> Open(const Caller& caller, std::string_view name,
                                                    const ProgressCallback& progress,
                                                    const Cancellation& cancellation);

  // The model that had this `pin`, whatever its name has come to mean since.
  absl::StatusOr<std::shared_ptr<const Model>> OpenPinned(const Caller& caller,
                                                          std::string_view pin,
                                                          const ProgressCallback& progress,
                                                          const Cancellation& cancellation);

  // Makes sure that the weights of this very revision are in the model's folder.
  absl::Status FetchWeights(const Caller& caller, const Model& model,
                            const ProgressCallback& progress,
                            const Cancellation& cancellation) const;

  // Brings a model up to date. Both fail for a model whose weights could not be opened.
  absl::StatusOr<ModelSummary> Pull(const Caller& caller, std::string_view name,
                                    const ProgressCallback& progress,
                                    const Cancellation& cancellation) const;
  [[nodiscard]] absl::StatusOr<ModelSummary> Find(const Caller& caller,
                                                  std::string_view name) const;

  [[nodiscard]] std::vector<ModelSummary> List() const;

 private:
  absl::StatusOr<ModelLocation> Locate(std::string_view name, const ProgressCallback& progress,
                                       const Cancellation& cancellation) const;
  std::shared_ptr<const Model> Recall(const std::string& key);

  const Hub hub_;
  // Held while a tokenizer is built, so that a crowd asking for one model builds it once.
  absl::Mutex build_mutex_;
  absl::Mutex mutex_;
  std::map<std::string, std::weak_ptr<const Model>> in_use_ ABSL_GUARDED_BY(mutex_);
  // Keeps the last few alive for callers who only tokenize.
  std::deque<std::shared_ptr<const Model>> recent_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace anelmd
