#pragma once

#include <atomic>
#include <chrono>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "daemon/loader/catalog.h"
#include "daemon/loader/devices.h"
#include "daemon/loader/housekeeper.h"
#include "daemon/loader/residency.h"
#include "daemon/platform/thread.h"

namespace anelmd {

class Residents;
struct Resident;

// Which models are in memory. One is in use while a lease of it lives. An idle one that is not
// pinned goes when its keep-alive ends, when another needs its room, or when the machine is very
// short of memory. Thread-safe. The catalog and the devices must outlive it.
class Loader {
 public:
  Loader(const Settings& settings, Catalog& catalog, Devices& devices,
         SteadyClock now = std::chrono::steady_clock::now);
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  // Abandons the loads in progress. No call may be running.
  ~Loader();

  // Downloads the weights if need be, and loads them once however many ask. Blocks. Cancelling
  // stops a download but not a load. A failure is not remembered: the next call tries again.
  absl::StatusOr<Placement> Load(const Caller& caller, const std::shared_ptr<const Model>& model,
                                 const ProgressCallback& progress, const Cancellation& cancellation,
                                 const Stay& stay = {});

  // The same for the CPU's copy of a model whose placement may fall back.
  absl::StatusOr<Placement> LoadFallback(const Caller& caller,
                                         const std::shared_ptr<const Model>& model,
                                         const ProgressCallback& progress,
                                         const Cancellation& cancellation);

  // What Load() would give, if that needs no wait. It does not count as a use: the keep-alive and
  // the model's place in line stay as they were.
  std::optional<Placement> IfLoaded(const Model& model);

  // Unloads every copy of a model, or of all if none is given, and returns their names once the
  // memory is back. Requests in progress finish first. If later ones are using it by then, it goes
  // when they end, as it does after a cancellation.
  absl::StatusOr<std::vector<std::string>> Unload(const std::optional<Target>& target,
                                                  const Cancellation& cancellation);

  // Unloads these models of a repository, named as BeforeRemoval has them. MODEL_IN_USE, with none
  // unloaded, if one is in use.
  absl::Status UnloadIfIdle(std::string_view repo_id, const std::vector<std::string>& models,
                            const Cancellation& cancellation);

  // Unloads now whatever is due, as after an alias stops pinning its model.
  void Reconsider() { housekeeper_.RingAndWait(); }

  // Their placements hold no lease, but do hold memory, so drop them soon.
  [[nodiscard]] std::vector<LoadedModel> Loaded() const;

  // Whether a load is running. Downloads end with their callers.
  [[nodiscard]] bool Loading() const;

 private:
  struct LoadThread {
    std::atomic<bool> done = false;
    Thread thread;
  };

  absl::StatusOr<Placement> LoadCopy(const Caller& caller,
                                     const std::shared_ptr<const Model>& model, bool fallback,
                                     const Stay& stay, const ProgressCallback& progress,
                                     const Cancellation& cancellation);
  absl::Status StartLoad(const std::shared_ptr<Resident>& resident, const Model& model);
  void Run(const std::shared_ptr<Resident>& resident, const Model& model);
  absl::StatusOr<Placement> Place(Resident& resident, const Model& model);
  absl::Status MakeRoom(Resident& resident, std::span<const int64_t> needs, int64_t unbooked_bytes);
  [[nodiscard]] bool PinnedByAlias(const Resident& resident) const;
  void Relieve(MemoryPressure pressure);
  std::optional<std::chrono::nanoseconds> Tidy();

  Catalog& catalog_;
  Devices& devices_;
  Housekeeper housekeeper_{"anelm-unload", [this] { return Tidy(); }};
  const std::shared_ptr<Residents> residents_;
  Turnstile room_turns_;  // so that the room goes to the load that made it
  absl::Mutex mutex_;
  std::list<LoadThread> loads_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<PressureWatch> pressure_;
};

}  // namespace anelmd
