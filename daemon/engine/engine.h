#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "daemon/engine/job.h"
#include "daemon/engine/scheduler.h"
#include "daemon/platform/thread.h"

namespace anelmd {

// The thread that runs every model on one device. It never waits for a client, a disk or a load.
// Thread-safe, and no method blocks for a step. It must outlive its contexts.
class Engine {
 public:
  static absl::StatusOr<std::unique_ptr<Engine>> Start(const char* thread_name);

  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  // Ends the remaining jobs with SHUTTING_DOWN.
  ~Engine();

  // For two engines whose backends charge one ledger: when either runs short, it takes the other's
  // idle caches too, which may cost it one of the other's steps. Call before any job is submitted.
  static void ShareMemory(Engine& one, Engine& other);

  // Any thread may drop the last reference; the cache is then freed on the engine's.
  std::shared_ptr<Context> NewContext(std::shared_ptr<Backend> backend);

  void Submit(std::shared_ptr<Job> job);

  // Ends a job with CANCELLED before its next step. It need not have been submitted yet.
  void Cancel(Job& job);

  // Empties every cache that no job is using, before its next step.
  void DropIdleCaches();

  // Has it look again at jobs that have become ready.
  void Wake();

  // The jobs that somebody is waiting for, as of the last step.
  [[nodiscard]] int active_jobs() const { return active_jobs_; }

 private:
  struct Inbox {
    std::vector<std::shared_ptr<Job>> jobs;
    std::vector<std::unique_ptr<Context>> dropped;
    bool news = false;
    bool stop = false;
    bool drop_idle = false;
    bool room_wanted = false;       // by the neighbour
    std::optional<bool> room_made;  // the neighbour's answer
  };

  // How backends wake the engine, which they may outlive.
  struct Bell {
    absl::Mutex mutex;
    Engine* engine ABSL_GUARDED_BY(mutex) = nullptr;
  };

  Engine();
  void Loop();
  Inbox TakeInbox(bool wait);
  bool TellNeighbour(const std::function<void(Inbox&)>& post);
  bool AskForRoom();

  absl::Mutex mutex_;
  Inbox inbox_ ABSL_GUARDED_BY(mutex_);
  const std::shared_ptr<Bell> bell_ = std::make_shared<Bell>();
  std::shared_ptr<Bell> neighbour_;
  enum class Room : uint8_t { kNotAsked, kAsked, kRefused } room_ = Room::kNotAsked;
  Scheduler scheduler_;  // only the thread uses it
  std::atomic<int> active_jobs_ = 0;
  Thread thread_;
};

}  // namespace anelmd
