#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/backend/ane/ane_backend.h"
#include "daemon/backend/ane/program_chain.h"
#include "daemon/platform/thread.h"

namespace anelmd::ane {

// How often a request meets a fault, in loading or in one step, before it fails.
inline constexpr int kMaxTries = 3;

// Keeps a model's head and shapes on the device, loading them on its own thread when they are
// asked for. Thread-safe, and only LoadNow() blocks. The device must outlive it.
class ChainLoader final : private Tenants::Tenant {
 public:
  struct Loaded {
    std::shared_ptr<const ProgramChain> head;  // may be null
    std::vector<std::shared_ptr<const ProgramChain>> shapes;
  };

  // Tries out the head and one shape, as BackendOptions::check does.
  using Check = std::function<absl::Status(const Loaded&, const Cancellation&)>;

  // Has the head and one shape, and never loads another.
  static std::unique_ptr<ChainLoader> Holding(Device& device, const Compiler& compiler,
                                              const Loaded& loaded);

  // Loads nothing yet. `check` may be empty.
  static absl::StatusOr<std::unique_ptr<ChainLoader>> Start(Device& device,
                                                            const Compiler& compiler,
                                                            const BackendOptions& options,
                                                            Check check = {});
  ChainLoader(const ChainLoader&) = delete;
  ChainLoader& operator=(const ChainLoader&) = delete;
  ~ChainLoader();

  [[nodiscard]] Loaded loaded();

  // As Backend::Prepare(). `waker` may be null.
  absl::StatusOr<std::optional<Progress>> Prepare(int length, const Waker& waker);

  // Waits for the head and this shape.
  absl::Status LoadNow(Shape shape, const ProgressCallback& progress,
                       const Cancellation& cancellation);

  // Loads a shape that nobody is waiting for, if the device has room and it has not been failing.
  void Seek(Shape shape);

  // Between these the model is not idle, however long a dispatch takes.
  void BeginStep();
  void EndStep();

  // Tells how a dispatch went. A chain that keeps failing is unloaded.
  void Report(const ProgramChain& chain, bool succeeded);

 private:
  // The head, or a shape.
  struct Entry {
    Shape shape;
    std::vector<Program> programs;
    std::shared_ptr<const ProgramChain> chain;
    bool wanted = false;    // until its load has ended
    int done = 0;           // programs, of the load in progress
    int strikes = 0;        // failed loads and dispatches since its last good dispatch
    int refusals = 0;       // by the system's compiler, since its last load
    std::string owner;      // of its chain's buffers
    bool rejected = false;  // its last load failed the check, or hung
  };

  // A request, from when it is first told to wait until it is told to go on.
  struct Waiter {
    Waker::weak_type waker;
    const Entry* shape = nullptr;
    uint64_t first_generation = 0;
    int failures = 0;
    absl::Status last_failure;
    bool rejected = false;
  };

  ChainLoader(Device& device, Compiler compiler, std::filesystem::path root);

  // These need `mutex_`.
  void DropLost();
  Entry* Find(Shape shape);
  Entry* ShapeFor(int length);
  absl::StatusOr<std::optional<Progress>> Await(Entry& shape, const Waker& waker);
  [[nodiscard]] absl::Status GiveUp(const Waiter& waiter) const;
  Entry* NextWanted();
  void WakeWaiters();

  [[nodiscard]] absl::Status CheckRoom(const Entry& entry) const;
  void Loop();
  absl::StatusOr<std::shared_ptr<const ProgramChain>> LoadChain(Entry& entry,
                                                                const std::string& owner);
  absl::StatusOr<std::shared_ptr<const ProgramChain>> LoadChecked(Entry& entry);
  std::optional<Tenants::Clock::time_point> IdleSince() override;
  void Vacate() override;

  Device& device_;
  const Compiler compiler_;
  const std::filesystem::path root_;
  const std::string owner_;
  Cancellation stop_;
  Check check_;
  std::shared_ptr<Tenants> tenants_;

  // Guards the members below, except each entry's shape and programs, which are constant, and its
  // owner and `rejected`, which only the thread uses.
  std::mutex mutex_;
  std::condition_variable work_;
  Entry head_;
  std::vector<Entry> shapes_;
  std::vector<Waiter> waiters_;
  std::string pause_;    // why the load in progress is held up, if it is
  std::string refusal_;  // why a shape was last given up
  Tenants::Clock::time_point last_use_;
  bool stepping_ = false;

  Thread thread_;
};

}  // namespace anelmd::ane
