#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "daemon/engine/job.h"
#include "daemon/engine/scheduler.h"
#include "daemon/platform/thread.h"

namespace anelmd {

// Some positions of a cache, as a backend exports them.
struct KvChunk {
  int begin = 0;
  std::vector<TokenId> tokens;
  std::vector<std::byte> data;

  [[nodiscard]] int end() const { return begin + static_cast<int>(tokens.size()); }
};

// The thread that runs every model on one device. It never waits for a client, a disk or a load.
// Thread-safe. It must outlive its contexts.
class Engine {
 public:
  static absl::StatusOr<std::unique_ptr<Engine>> Start(const char* thread_name);

  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  // Ends the remaining jobs with SHUTTING_DOWN.
  ~Engine();

  // For two engines whose backends charge one ledger: when either runs short, it takes the other's
  // idle and paused caches too, which may cost it one of the other's steps. Call before any job is
  // submitted.
  static void ShareMemory(Engine& one, Engine& other);

  // What becomes of a cache when its last reference goes, which any thread may drop.
  enum class Afterlife : uint8_t {
    kFreed,
    kKeptAWhile,  // for others in its scope to share
  };
  std::shared_ptr<Context> NewContext(const std::shared_ptr<Backend>& backend,
                                      CacheScope scope = {},
                                      Afterlife afterlife = Afterlife::kFreed);

  void Submit(std::shared_ptr<Job> job);

  // Ends a job with CANCELLED before its next step. It need not have been submitted yet.
  void Cancel(Job& job);

  // Empties every cache that no job is using, before its next step.
  void DropIdleCaches();

  // Has it look again at jobs that have become ready.
  void Wake();

  // The jobs that somebody is waiting for, as of the last step.
  [[nodiscard]] int active_jobs() const { return active_jobs_; }

  // The rest wait for the step in hand, and are done before the next. The caller must keep the
  // backend alive. Those that change a context end an optional job on it, and do nothing if it has
  // another.

  std::vector<TokenId> TokensOf(const Context& context);

  // Gives a context the longest prefix of `tokens` that any in its scope holds, and says how long.
  int Reuse(Context& context, const Sponsor& sponsor, std::span<const TokenId> tokens);

  // The positions of `tokens` from `begin` on. CANCELLED unless the context begins with them all.
  absl::StatusOr<KvChunk> Export(Context& context, std::span<const TokenId> tokens, int begin);

  // Puts consecutive chunks in the place of what the context holds from the first one on, evicting
  // idle caches for room unless the work is `optional`. CANCELLED unless the context begins with
  // `before`, which leads up to them.
  absl::Status Import(Context& context, std::span<const TokenId> before,
                      std::span<const KvChunk> chunks, bool optional = false);

 private:
  struct Dropped {
    std::unique_ptr<Context> context;
    Afterlife afterlife;
  };

  struct Inbox {
    std::vector<std::shared_ptr<Job>> jobs;
    std::vector<Dropped> dropped;
    std::vector<std::function<void()>> errands;
    bool news = false;
    bool stop = false;
    bool drop_idle = false;
    std::optional<std::string> room_wanted;  // by the neighbour, within the quota with this key
    std::optional<bool> room_made;           // the neighbour's answer
  };

  // How backends wake the engine, which they may outlive.
  struct Bell {
    absl::Mutex mutex;
    Engine* engine ABSL_GUARDED_BY(mutex) = nullptr;
  };

  Engine();
  void Post(const std::function<void(Inbox&)>& post);
  template <typename Errand>
  auto Await(Errand errand);
  void Loop();
  Inbox TakeInbox(bool wait);
  void Handle(Inbox inbox);
  bool TellNeighbour(const std::function<void(Inbox&)>& post);
  bool AskForRoom(const std::string& quota);

  absl::Mutex mutex_;
  Inbox inbox_ ABSL_GUARDED_BY(mutex_);
  const std::shared_ptr<Bell> bell_ = std::make_shared<Bell>();
  std::shared_ptr<Bell> neighbour_;
  // Only the thread uses these four.
  enum class Room : uint8_t { kNotAsked, kAsked, kRefused } room_ = Room::kNotAsked;
  int brief_steps_ = 0;
  CachePool caches_;
  Scheduler scheduler_;
  std::atomic<int> active_jobs_ = 0;
  Thread thread_;
};

}  // namespace anelmd
