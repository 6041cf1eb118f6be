#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "daemon/chat/route.h"
#include "daemon/chat/snapshots.h"

namespace anelmd {

// What a session's next prompt will begin with. That need not extend what was generated: a template
// may drop the thought, and text may tokenise another way. `thinking` is the last turn's.
absl::StatusOr<std::vector<TokenId>> TokensAhead(const Model& model, SessionKind kind,
                                                 const Transcript& transcript,
                                                 std::optional<bool> thinking = {});

// Brings sessions' caches, and their snapshots, up to the tokens ahead of them. Thread-safe.
class Lookahead {
 public:
  // `snapshots` must outlive it.
  explicit Lookahead(Snapshots& snapshots) : snapshots_(snapshots) {}
  Lookahead(const Lookahead&) = delete;
  Lookahead& operator=(const Lookahead&) = delete;
  // Abandons the work in progress.
  ~Lookahead();

  // Never blocks. The work gives way to the session's next change, evicts no session's cache, and
  // keeps no model from being unloaded.
  void Start(const SessionInfo& session, const Route& route, Priority priority,
             std::vector<TokenId> tokens);

  // The same work as a call of its own, with its route's priority. Blocks.
  absl::Status Finish(const SessionInfo& session, Route& route, const std::vector<TokenId>& tokens,
                      const Cancellation& cancellation);

  // Ends a session's work, if it has any.
  void Stop(const std::string& session);

  // Blocks until no work is left, and the snapshots are written.
  void Flush();

 private:
  struct Work {
    std::weak_ptr<Job> job;
    Engine* engine = nullptr;
    uint64_t serial = 0;
    std::shared_ptr<const Cancellation> retired;
    std::optional<OnCancel> on_retired;
  };

  static void Cancel(const Work& work);
  void Ended(const std::string& session, uint64_t serial, std::optional<Snapshots::Order> order);

  Snapshots& snapshots_;
  absl::Mutex mutex_;
  std::map<std::string, Work> latest_ ABSL_GUARDED_BY(mutex_);  // by session
  uint64_t started_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t ended_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace anelmd
