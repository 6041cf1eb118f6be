#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "daemon/loader/catalog.h"
#include "daemon/loader/devices.h"
#include "daemon/platform/thread.h"

namespace anelmd {

struct LoadedModel {
  std::shared_ptr<const Model> model;
  Placement placement;
  int64_t fallback_bytes = 0;  // of the CPU's copy, if LoadFallback() has made one
  bool pinned = false;
};

// Which models are in memory. One stays until another needs its room while no call or session
// uses it. Thread-safe. The catalog and the devices must outlive it.
class Loader {
 public:
  Loader(const Settings& /*settings*/, Catalog& catalog, Devices& devices)
      : catalog_(catalog), devices_(devices) {}
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  // Abandons the loads in progress. No call may be running.
  ~Loader();

  // Downloads the weights if need be, and loads them once however many ask. Blocks. Cancelling
  // stops a download but not a load. A failure is not remembered: the next call tries again.
  absl::StatusOr<Placement> Load(const Caller& caller, const std::shared_ptr<const Model>& model,
                                 const ProgressCallback& progress,
                                 const Cancellation& cancellation);

  // The same for the CPU's copy of a model whose placement may fall back.
  absl::StatusOr<Placement> LoadFallback(const Caller& caller,
                                         const std::shared_ptr<const Model>& model,
                                         const ProgressCallback& progress,
                                         const Cancellation& cancellation);

  // What Load() would give, if that needs no wait.
  std::optional<Placement> IfLoaded(const Model& model);

  [[nodiscard]] std::vector<LoadedModel> Loaded() const;

 private:
  enum class Copy : uint8_t { kFirst, kFallback };
  using Key = std::pair<std::string, Copy>;  // by identity

  // Its fields are guarded by the loader's mutex.
  struct Entry {
    std::shared_ptr<const Model> model;
    Copy copy = Copy::kFirst;
    std::optional<absl::StatusOr<Placement>> result;
    Progress progress;
    uint64_t updates = 0;
    std::chrono::steady_clock::time_point last_asked;
    Thread thread;  // last, so that it is joined before the rest goes
  };

  absl::StatusOr<Placement> LoadCopy(const Caller& caller,
                                     const std::shared_ptr<const Model>& model, Copy copy,
                                     const ProgressCallback& progress,
                                     const Cancellation& cancellation);
  std::shared_ptr<Entry> Find(const Model& model, Copy copy) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<std::shared_ptr<Entry>> FindOrStart(const std::shared_ptr<const Model>& model,
                                                     Copy copy);
  void Run(Entry& entry);
  bool UnloadIdleModel();
  absl::StatusOr<Placement> Await(const Entry& entry, const ProgressCallback& progress,
                                  const Cancellation& cancellation);

  const Catalog& catalog_;
  Devices& devices_;
  Cancellation stopping_;
  mutable absl::Mutex mutex_;
  absl::CondVar changed_;
  std::map<Key, std::shared_ptr<Entry>> entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace anelmd
