#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "daemon/loader/housekeeper.h"
#include "daemon/loader/model.h"

namespace anelmd {

// The Models that are in memory, so that a tokenizer is built once. It keeps none alive, but for
// the last few asked for, which linger for callers who only tokenize. Thread-safe.
class OpenModels {
 public:
  using Test = std::function<bool(const Model&)>;

  explicit OpenModels(std::chrono::seconds linger) : linger_(linger) {}

  // The newest that passes `test`, or null.
  std::shared_ptr<const Model> Find(const Test& test);

  // Adds it if it is new, and has it linger from now.
  void Keep(const std::shared_ptr<const Model>& model);

  // Those that pass `test` linger no more.
  void Release(const Test& test);

 private:
  using Clock = std::chrono::steady_clock;

  struct Lingering {
    std::shared_ptr<const Model> model;
    Clock::time_point until;
  };

  std::optional<std::chrono::nanoseconds> Expire();

  const std::chrono::seconds linger_;
  absl::Mutex mutex_;
  std::vector<std::weak_ptr<const Model>> all_ ABSL_GUARDED_BY(mutex_);  // oldest first
  std::deque<Lingering> recent_ ABSL_GUARDED_BY(mutex_);                 // likewise
  Housekeeper housekeeper_{"anelm-catalog", [this] { return Expire(); }};
};

}  // namespace anelmd
