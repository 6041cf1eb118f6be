#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "daemon/base/cancel.h"
#include "daemon/chat/session_index.h"
#include "daemon/store/session_store.h"

namespace anelmd {

// All the sessions, and who may touch which. A `session` argument is an id among the caller's
// user's, or a name among its app's. A change to a persistent session is on the disk before anyone
// can see it. Thread-safe; a call waits for the disk only on behalf of its own session.
class SessionTable {
 public:
  // The sole right to change one session. Dropping it without Commit() changes nothing.
  class Turn {
   public:
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    // As this turn has left it so far.
    [[nodiscard]] const SessionInfo& session() const { return session_; }

    // Set when the caller hangs up, or the session is deleted.
    [[nodiscard]] const Cancellation& cancellation() const { return signals_->cancellation; }
    [[nodiscard]] const Cancellation& interruption() const { return signals_->interruption; }

    // The session keeps it even if the turn fails.
    void KeepCache(const KvCache& cache);

    // Replaces the transcript, unless the turn has been cancelled.
    absl::Status Commit(Transcript transcript);

   private:
    friend class SessionTable;
    Turn(SessionTable& table, std::shared_ptr<SessionEntry> entry, const Cancellation& call);

    SessionTable& table_;
    std::shared_ptr<SessionEntry> entry_;
    std::shared_ptr<TurnSignals> signals_;
    SessionInfo session_;
    OnCancel follow_call_;
  };

  // The store must outlive it.
  SessionTable(const Limits& limits, SessionStore& store, std::function<WallTime()> now);

  // Takes in the stored sessions. After a failure it serves the others, and gives that failure to
  // whoever asks for a session that it lacks.
  absl::Status Load();

  // Gives `draft` its id and times. Its owner is the caller.
  absl::StatusOr<SessionInfo> Create(SessionInfo draft);

  absl::StatusOr<SessionInfo> Get(const Caller& caller, std::string_view session);
  std::vector<SessionInfo> List(const Caller& caller, bool all_apps);  // oldest first

  // Gives its id.
  absl::StatusOr<std::string> Delete(const Caller& caller, std::string_view session);

  // False if no turn is in progress.
  absl::StatusOr<bool> Interrupt(const Caller& caller, std::string_view session);

  // SESSION_BUSY while another turn runs, unless that one is cancelled. `call` and the table must
  // outlive the turn.
  absl::StatusOr<std::unique_ptr<Turn>> BeginTurn(const Caller& caller, std::string_view session,
                                                  const Cancellation& call);

  // LIMIT_EXCEEDED if the caller's user may add no more text.
  absl::Status CheckRoomForText(const Caller& caller);

  // Of all users.
  using Census = SessionIndex::Census;
  Census Count();
  std::set<std::string> Ids();

 private:
  using Found = absl::StatusOr<std::shared_ptr<SessionEntry>>;

  // The last two may release the lock meanwhile.
  Found Find(const Caller& caller, std::string_view session) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Found FindSettled(const Caller& caller, std::string_view session)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Found FindWhole(const Caller& caller, std::string_view session)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Runs `use` without the lock, while others who want this session wait.
  absl::Status UseStore(SessionEntry& entry, const std::function<absl::Status()>& use)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  SessionStore& store_;
  const std::function<WallTime()> now_;
  absl::Mutex mutex_;
  SessionIndex index_ ABSL_GUARDED_BY(mutex_);
  absl::Status load_failure_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace anelmd
