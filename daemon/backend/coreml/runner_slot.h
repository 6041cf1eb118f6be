#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "daemon/backend/backend.h"
#include "daemon/backend/coreml/self_check.h"
#include "daemon/platform/thread.h"

namespace anelmd::coreml {

// Loads and checks the bundle anew. It blocks, on a thread of its own.
using Launcher =
    std::function<absl::StatusOr<CheckedRunner>(const ProgressCallback&, const Cancellation&)>;

// Holds a backend's runner, and replaces one that is lost without ever blocking. One thread uses
// it.
class RunnerSlot {
 public:
  RunnerSlot(CheckedRunner first, Launcher launch)
      : current_(std::move(first)), launch_(std::move(launch)) {}
  RunnerSlot(const RunnerSlot&) = delete;
  RunnerSlot& operator=(const RunnerSlot&) = delete;
  ~RunnerSlot();

  // Null while there is none that works.
  [[nodiscard]] CheckedRunner* get();

  // Changes whenever the states are gone.
  [[nodiscard]] int generation() const { return generation_; }

  // Has the next Prepare() replace it, although it lives.
  void Distrust() { distrusted_ = true; }

  // As Backend::Prepare().
  absl::StatusOr<std::optional<Progress>> Prepare(const Waker& waker);

 private:
  using Waiters = std::set<std::weak_ptr<Waker::element_type>, std::owner_less<>>;

  void Replace();
  void WakeAll(std::unique_lock<std::mutex> lock);

  CheckedRunner current_;
  const Launcher launch_;
  int generation_ = 0;
  bool distrusted_ = false;
  bool launching_ = false;
  absl::Status failure_;
  Waiters failed_;                    // those who have yet to hear of `failure_`
  std::unique_ptr<Runner> outgoing_;  // for the thread to destroy
  Cancellation stop_;
  Thread thread_;

  std::mutex mutex_;  // guards the members below
  Waiters waiting_;
  Progress progress_;
  std::optional<absl::StatusOr<CheckedRunner>> launched_;
};

}  // namespace anelmd::coreml
