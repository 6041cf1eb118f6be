#pragma once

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
#include "daemon/loader/model_names.h"
#include "daemon/loader/open_models.h"
#include "daemon/loader/turnstile.h"

namespace anelmd {

// Models by name, short of loading them. It decides what a caller may name and download.
// Thread-safe. Calls may block on the disk, and those that take a cancellation on the network.
class Catalog {
 public:
  explicit Catalog(const Settings& settings);

  // Uses the cache if it can, and otherwise downloads all but the weights.
  absl::StatusOr<std::shared_ptr<const Model>> Open(const Caller& caller, std::string_view name,
                                                    const ProgressCallback& progress,
                                                    const Cancellation& cancellation);

  // The model that had this `pin`, whatever its name has come to mean since. It touches no file if
  // that model is in memory. The pin is the caller's right to the model, so it must be one that
  // Open() gave them, and never text from a request.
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
                                    const Cancellation& cancellation);
  absl::StatusOr<ModelSummary> Find(const Caller& caller, std::string_view name);

  [[nodiscard]] std::vector<ModelSummary> List() const;

  // The identity of the files that a model's name stands for now. Empty if there are none.
  [[nodiscard]] std::string CurrentIdentity(std::string_view model) const;

  ModelNames& names() { return names_; }
  OpenModels& open_models() { return open_; }
  [[nodiscard]] const Hub& hub() const { return hub_; }

 private:
  // Whether an alias names it, so that anyone may have it fetched.
  bool IsSponsored(const Target& target);
  absl::Status CheckMayFetch(const Caller& caller, const Pin& pin) const;
  absl::StatusOr<ModelLocation> Download(const Caller& caller, std::string_view name,
                                         bool sponsored, ModelParts parts,
                                         const ProgressCallback& progress,
                                         const Cancellation& cancellation) const;
  absl::StatusOr<std::shared_ptr<const Model>> OpenAt(const ModelLocation& location, Pin pin);
  std::shared_ptr<const Model> Adapt(const std::shared_ptr<const Model>& model, const Pin& pin);

  const Settings settings_;
  const Hub hub_;
  ModelNames names_;
  // Held while a tokenizer is built, so that a crowd asking for one model builds it once.
  absl::Mutex build_mutex_;
  // A user's downloads take turns, so that each knows what is left of the allowance.
  mutable absl::Mutex turns_mutex_;
  mutable std::map<uint32_t, Turnstile> download_turns_ ABSL_GUARDED_BY(turns_mutex_);
  OpenModels open_;
};

}  // namespace anelmd
