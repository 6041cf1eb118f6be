#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "daemon/platform/thread.h"

namespace anelmd {

// A thread that does a chore when asked, or when the chore said it would next be due. Between
// those times it never wakes. Thread-safe.
class Housekeeper {
 public:
  // Returns how long until it is due again, if ever.
  using Chore = std::function<std::optional<std::chrono::nanoseconds>()>;

  Housekeeper(const char* thread_name, Chore chore)
      : name_(thread_name), chore_(std::move(chore)) {}
  Housekeeper(const Housekeeper&) = delete;
  Housekeeper& operator=(const Housekeeper&) = delete;
  ~Housekeeper() { Stop(); }

  // Starts the thread, unless it has been. Until then no chore is done.
  absl::Status Start();

  // Waits for a chore in progress. There is none after that.
  void Stop();

  // Has the chore done soon. Brief.
  void Ring();

  // Has it done afresh, and waits.
  void RingAndWait();

 private:
  void Loop();

  const char* const name_;
  const Chore chore_;
  absl::Mutex mutex_;
  absl::CondVar changed_;
  uint64_t rings_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t answered_ ABSL_GUARDED_BY(mutex_) = 0;
  bool started_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
  Thread thread_;
};

}  // namespace anelmd
