#pragma once

#include "daemon/base/cancel.h"
#include "daemon/chat/reply.h"
#include "daemon/chat/requests.h"
#include "daemon/chat/scoring.h"
#include "daemon/chat/session_table.h"
#include "daemon/loader/catalog.h"
#include "daemon/loader/loader.h"

namespace anelmd {

// Answers one-shot calls and sessions' turns. Thread-safe. What it is given must outlive it.
//
// A turn works out the tokens of the whole transcript, and the engine computes what the cache
// lacks. That one rule covers templates that rewrite history, failed turns and evicted caches.
class Generator {
 public:
  Generator(Catalog& catalog, Loader& loader, SessionTable& sessions)
      : catalog_(catalog), loader_(loader), sessions_(sessions) {}

  // Blocks until the reply ends. A failure leaves a session as it was.
  absl::StatusOr<GenerateResult> Generate(const Caller& caller, GenerateRequest request,
                                          const ReplySink& sink, const Cancellation& cancellation);

  absl::StatusOr<Scores> Score(const Caller& caller, const ScoreRequest& request,
                               const Cancellation& cancellation);

 private:
  // One reply's parts, filled in as it goes.
  struct Work;

  absl::StatusOr<GenerateResult> OneShot(Work& work, const Cancellation& cancellation);
  absl::StatusOr<GenerateResult> TakeTurn(Work& work, SessionTable::Turn& turn);
  absl::Status CheckSameModel(const Work& work, const Cancellation& cancellation);
  absl::Status Prepare(Work& work, Route::Options options, const Cancellation& cancellation);

  Catalog& catalog_;
  Loader& loader_;
  SessionTable& sessions_;
};

}  // namespace anelmd
