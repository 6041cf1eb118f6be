#pragma once

#include <deque>
#include <filesystem>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "daemon/chat/route.h"
#include "daemon/platform/thread.h"
#include "daemon/store/snapshot_folder.h"

namespace anelmd {

// Carries persistent sessions' KV between the engines and the disk, a few megabytes between one
// step and the next. A failure costs only time. Thread-safe.
class Snapshots {
 public:
  // What a session's snapshot should become.
  struct Order {
    std::string session;
    std::shared_ptr<const Cancellation> ended;
    std::vector<TokenId> tokens;  // that its next prompt will begin with

    // Where to get them.
    std::shared_ptr<Context> context;
    std::shared_ptr<Backend> backend;
    Engine* engine = nullptr;
    std::string fingerprint;
  };

  // See SnapshotFolder for the arguments.
  static absl::StatusOr<std::unique_ptr<Snapshots>> Start(const std::filesystem::path& folder,
                                                          int64_t budget_bytes,
                                                          const std::set<std::string>& sessions);

  Snapshots(const Snapshots&) = delete;
  Snapshots& operator=(const Snapshots&) = delete;
  // Spends a few seconds at most on the orders that are left.
  ~Snapshots();

  // Names all that decides the numbers in a route's cache.
  static std::string Fingerprint(const Route& route);

  // Never blocks. It replaces the session's earlier order, if that is still waiting.
  void Save(Order order);

  // Fills the route's cache with what a snapshot has of `tokens`, unless memory has more. If that
  // is `optional`, it evicts no session's cache. Blocks.
  void Restore(const SessionInfo& session, const Route& route, std::span<const TokenId> tokens,
               const Cancellation& cancellation, bool optional = false);

  // Blocks until the session's snapshot is gone, with any order for it.
  void Remove(const std::string& session);

  // Blocks until no order is left.
  void Flush();

 private:
  Snapshots(const std::filesystem::path& folder, int64_t budget_bytes,
            const std::set<std::string>& sessions)
      : folder_(folder, budget_bytes, sessions) {}

  void Loop();
  absl::Status Write(const Order& order);
  static absl::Status Read(const SnapshotFile& file, const Route& route,
                           std::span<const TokenId> tokens, const Cancellation& cancellation,
                           bool optional);

  SnapshotFolder folder_;
  Cancellation stop_;
  absl::Mutex mutex_;
  std::deque<Order> orders_ ABSL_GUARDED_BY(mutex_);
  std::string writing_ ABSL_GUARDED_BY(mutex_);  // a session
  Thread thread_;
};

}  // namespace anelmd
