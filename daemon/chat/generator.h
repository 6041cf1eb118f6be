#pragma once

#include "daemon/base/cancel.h"
#include "daemon/chat/chat_parts.h"
#include "daemon/chat/reply.h"
#include "daemon/chat/requests.h"
#include "daemon/chat/scoring.h"

namespace anelmd {

// Answers one-shot calls and sessions' turns. Thread-safe; calls block.
//
// A turn works out the tokens of the whole transcript, and the engine computes what no cache has.
// That one rule covers templates that rewrite history, failed turns, edits, eviction and restarts.
class Generator {
 public:
  explicit Generator(const ChatParts& parts) : parts_(parts) {}

  // A failure leaves a session as it was.
  absl::StatusOr<GenerateResult> Generate(const Caller& caller, GenerateRequest request,
                                          const ReplySink& sink, const Cancellation& cancellation);

  absl::StatusOr<Scores> Score(const Caller& caller, const ScoreRequest& request,
                               const Cancellation& cancellation);

 private:
  // One reply's parts, filled in as it goes.
  struct Work;

  absl::StatusOr<GenerateResult> OneShot(Work& work, const Cancellation& cancellation);
  absl::StatusOr<GenerateResult> InSession(Work& work, const Cancellation& cancellation);
  absl::StatusOr<GenerateResult> TakeTurn(Work& work, SessionTable::Turn& turn);
  absl::Status CheckSuitsSession(const Work& work, const SessionInfo& session,
                                 const Cancellation& cancellation);
  absl::Status PrepareTurn(Work& work, SessionTable::Turn& turn, Transcript& transcript,
                           const Cancellation& stop);

  const ChatParts parts_;
};

}  // namespace anelmd
