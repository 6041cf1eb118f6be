#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "daemon/store/snapshot_file.h"

namespace anelmd {

// The sessions' snapshots, within a budget of disk. Thread-safe; calls block.
class SnapshotFolder {
 public:
  // Removes the snapshots of any but `sessions`, and those beyond the budget.
  SnapshotFolder(std::filesystem::path folder, int64_t budget_bytes,
                 const std::set<std::string>& sessions);

  [[nodiscard]] bool enabled() const { return budget_ > 0; }

  std::optional<SnapshotFile> Find(const std::string& session, std::string_view fingerprint);
  absl::StatusOr<SnapshotFile> FindOrCreate(const std::string& session,
                                            std::string_view fingerprint);

  // Lets a session's snapshot have this size, by removing those written longest ago. False, and
  // nothing is removed, if it alone would pass the budget.
  bool Reserve(const std::string& session, int64_t bytes);

  void Remove(const std::string& session);

 private:
  struct Use {
    int64_t bytes = 0;
    std::filesystem::file_time_type written;
  };

  [[nodiscard]] std::filesystem::path PathOf(const std::string& session) const;
  void Drop(const std::string& session) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Shrink(const std::string& spared) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::filesystem::path folder_;
  const int64_t budget_;
  absl::Mutex mutex_;
  std::map<std::string, Use> files_ ABSL_GUARDED_BY(mutex_);
  int64_t used_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace anelmd
