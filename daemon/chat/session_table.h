#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "daemon/base/cancel.h"
#include "daemon/chat/route.h"
#include "daemon/chat/session.h"
#include "daemon/config/settings.h"

namespace anelmd {

struct NewSession {
  std::shared_ptr<const Model> model;
  std::string name;
  SessionKind kind = SessionKind::kChat;
  ChatInput content;
};

// All the sessions, and who may touch which. A `session` argument is an id among the caller's
// user's, or a name among its app's. Thread-safe, and never blocks for long.
class SessionTable {
  struct Entry;
  struct Signals;

 public:
  // The sole right to change one session. Dropping it without Commit() changes nothing.
  class Turn {
   public:
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    // As of the turn's start.
    [[nodiscard]] const SessionInfo& session() const { return session_; }
    [[nodiscard]] const KvCache& cache() const { return cache_; }

    // Set when the caller hangs up, or the session is deleted.
    [[nodiscard]] const Cancellation& cancellation() const;
    [[nodiscard]] const Cancellation& interruption() const;

    // The session keeps it even if the turn fails.
    void KeepCache(const KvCache& cache);

    // Replaces the transcript, unless the turn has been cancelled.
    absl::Status Commit(Transcript transcript);

   private:
    friend class SessionTable;
    Turn(SessionTable& table, std::shared_ptr<Entry> entry, std::shared_ptr<Signals> signals,
         SessionInfo session, KvCache cache, const Cancellation& call);

    SessionTable& table_;
    std::shared_ptr<Entry> entry_;
    std::shared_ptr<Signals> signals_;
    SessionInfo session_;
    KvCache cache_;
    OnCancel follow_call_;
  };

  explicit SessionTable(const Limits& limits,
                        std::function<WallTime()> now = std::chrono::system_clock::now);

  absl::StatusOr<SessionInfo> Create(const Caller& caller, NewSession request);
  absl::StatusOr<SessionInfo> Get(const Caller& caller, std::string_view session);
  std::vector<SessionInfo> List(const Caller& caller, bool all_apps);  // oldest first
  absl::Status Delete(const Caller& caller, std::string_view session);

  // False if no turn is in progress.
  absl::StatusOr<bool> Interrupt(const Caller& caller, std::string_view session);

  // SESSION_BUSY while another turn runs, unless that one is cancelled. `call` and the table must
  // outlive the turn.
  absl::StatusOr<std::unique_ptr<Turn>> BeginTurn(const Caller& caller, std::string_view session,
                                                  const Cancellation& call);

  struct Census {
    int persistent = 0;
    int in_memory = 0;  // which would end with the daemon
  };
  // Of all users.
  Census Count();

 private:
  using Entries = std::vector<std::shared_ptr<Entry>>;

  // Drops every user's idle sessions on the way.
  Entries& EntriesOf(const Caller& caller) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<std::shared_ptr<Entry>> Find(const Caller& caller, std::string_view session)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Limits limits_;
  const std::function<WallTime()> now_;
  absl::Mutex mutex_;
  std::map<uint32_t, Entries> by_user_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace anelmd
