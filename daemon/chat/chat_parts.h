#pragma once

#include <memory>
#include <string_view>

#include "daemon/chat/lookahead.h"
#include "daemon/chat/route.h"
#include "daemon/chat/session_table.h"
#include "daemon/chat/snapshots.h"
#include "daemon/loader/catalog.h"
#include "daemon/loader/loader.h"

namespace anelmd {

// What turns and edits are done with. Conversations owns it.
struct ChatParts {
  const Limits& limits;
  Catalog& catalog;
  Loader& loader;
  SessionTable& sessions;
  Snapshots& snapshots;
  Lookahead& lookahead;

  // The route of a call outside any session, and of one that has a session's turn.
  [[nodiscard]] Route::Options ForCall(const Caller& caller, Priority priority,
                                       std::string cache_scope) const;
  [[nodiscard]] Route::Options ForTurn(const Caller& caller, Priority priority,
                                       SessionTable::Turn& turn) const;
};

absl::Status CheckCacheScope(std::string_view scope);

// Does what the session has chosen if its transcript, whose last `newest` messages are the call's
// own, leaves too little of `context` for a reply. Gives the ids of the messages dropped.
absl::StatusOr<std::vector<std::string>> HandleOverflow(const SessionInfo& session,
                                                        const Model& model, Transcript& transcript,
                                                        size_t newest, int context,
                                                        int reply_tokens);

}  // namespace anelmd
