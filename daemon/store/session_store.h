#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "daemon/store/session_record.h"
#include "daemon/store/sqlite.h"

namespace anelmd {

// Persistent sessions, in one SQLite file that only the daemon's user can read. A write is whole
// and on the disk when it returns, or else has not happened. Thread-safe; calls block.
class SessionStore {
 public:
  // The file is made when the first session is saved.
  explicit SessionStore(std::filesystem::path file) : file_(std::move(file)) {}

  // Oldest first.
  absl::StatusOr<std::vector<SessionRecord>> List();

  absl::StatusOr<Transcript> Read(const std::string& id);

  // Writes only what differs from `before`, the transcript last saved; null for a new session.
  absl::Status Save(const SessionRecord& record, const Transcript* before, const Transcript& after);

  // Also overwrites its text.
  absl::Status Delete(const std::string& id);

 private:
  absl::Status Connect() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::filesystem::path file_;
  absl::Mutex mutex_;
  std::optional<Database> database_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace anelmd
