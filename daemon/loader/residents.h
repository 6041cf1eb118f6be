#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "daemon/loader/resident.h"

namespace anelmd {

// The loader's books: every copy of weights, who uses it, and when it goes. It loads nothing, and
// frees only in Sweep(). Thread-safe. Its lock is always brief, since engines' threads take it to
// release leases. Those may outlive the loader, so it lives in a shared_ptr.
class Residents : public std::enable_shared_from_this<Residents> {
 public:
  using Test = std::function<bool(const Resident&)>;

  // Each is called with the lock held, and must be brief.
  struct Hooks {
    SteadyClock now;
    std::function<void()> sweep_soon;
    Test pinned_by_alias;
  };

  // A caller's hold on a copy, which may still be loading.
  struct Claim {
    std::shared_ptr<Resident> resident;
    std::shared_ptr<const void> lease;
  };

  Residents(std::chrono::seconds keep_alive, Hooks hooks)
      : keep_alive_(keep_alive), hooks_(std::move(hooks)) {}

  // Loading; in residents.cc.

  // Nothing if it must be loaded.
  std::optional<Claim> Join(const CopyKey& key, const Model& model, const Stay& stay);

  // Joins, or else sets `added`, and the caller must then load it and call Finish(). `model` has
  // its own context. `current` is the identity that its name stands for now.
  Claim JoinOrAdd(const CopyKey& key, const std::shared_ptr<const Model>& model, const Stay& stay,
                  const std::string& current, bool& added);

  void Report(Resident& resident, const Progress& progress);
  void Finish(const std::shared_ptr<Resident>& resident, absl::StatusOr<Placement> result);

  absl::StatusOr<Placement> Await(const Claim& claim, const ProgressCallback& progress,
                                  const Cancellation& cancellation);

  // Its lease renews no keep-alive.
  std::optional<Placement> Borrow(const CopyKey& key);

  [[nodiscard]] std::vector<LoadedModel> List() const;
  [[nodiscard]] bool loading() const;

  // Unloading; in residents_unloading.cc.

  // As Loader::Unload() and Loader::UnloadIfIdle().
  absl::StatusOr<std::vector<std::string>> Unload(const Test& chosen,
                                                  const Cancellation& cancellation);
  absl::Status UnloadIfIdle(const Test& chosen, const Cancellation& cancellation);

  // Sets one of `needs` aside for a load and gives true, if the budget has room. Else it retires
  // idle models that are not pinned, least recently used first: Settle(), and ask again.
  // OUT_OF_MEMORY, with none retired, if that would not be enough. `unbooked_bytes` are in use
  // beyond what booked_bytes() knows.
  absl::StatusOr<bool> Admit(Resident& load, std::span<const int64_t> needs, int64_t budget_bytes,
                             int64_t unbooked_bytes);

  // What all but `load` take, or have set aside.
  [[nodiscard]] int64_t booked_bytes(const Resident& load) const;

  // Retires every idle model that is chosen and not pinned. Gives whether there was any.
  bool Shed(const Test& chosen, std::string_view why);

  [[nodiscard]] bool NeuralEngineIsBusy() const;

  // Waits until the memory of all that are retired now is back.
  absl::Status Settle(const Cancellation& cancellation);

  // Retires what has expired, and frees what is retired, telling `on_freed` each identity. Returns
  // the time to the next expiry. One thread at a time may call it.
  std::optional<std::chrono::nanoseconds> Sweep(
      const std::function<void(const std::string&)>& on_freed);

  // Retires all, abandons the loads, and calls no hook again but the clock.
  void Close();

 private:
  using Table = std::vector<std::shared_ptr<Resident>>;

  [[nodiscard]] std::shared_ptr<Resident> Find(const CopyKey& key) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Claim Enter(const std::shared_ptr<Resident>& resident, const Model& model, const Stay& stay)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::shared_ptr<const void> Lease(const std::shared_ptr<Resident>& resident,
                                    const std::optional<ModelOptions>& use)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteUse(Resident& resident, const ModelOptions& options) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  [[nodiscard]] bool IsPinned(const Resident& resident) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  [[nodiscard]] bool AnyBusyOnNeuralEngine() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Retire(Resident& resident, std::string_view why) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Free(const std::shared_ptr<Resident>& resident,
            const std::function<void(const std::string&)>& on_freed);
  void Changed() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // `done` is called with the lock held.
  absl::Status WaitUntil(const std::function<bool()>& done, const Cancellation& cancellation);

  const std::chrono::seconds keep_alive_;
  const Hooks hooks_;
  mutable absl::Mutex mutex_;
  absl::CondVar changed_;
  Table table_ ABSL_GUARDED_BY(mutex_);
  uint64_t next_lease_ ABSL_GUARDED_BY(mutex_) = 0;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace anelmd
