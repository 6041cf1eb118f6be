#include "daemon/chat/chat_parts.h"

#include "daemon/chat/overflow.h"

namespace anelmd {

Route::Options ChatParts::ForCall(const Caller& caller, Priority priority,
                                  std::string cache_scope) const {
  return {caller, {priority, QuotasOf(limits, caller)}, std::move(cache_scope)};
}

Route::Options ChatParts::ForTurn(const Caller& caller, Priority priority,
                                  SessionTable::Turn& turn) const {
  Route::Options options = ForCall(caller, priority, turn.session().cache_scope);
  options.cache = turn.session().cache;
  options.keep = [&turn](const KvCache& cache) { turn.KeepCache(cache); };
  return options;
}

absl::Status CheckCacheScope(std::string_view scope) {
  constexpr size_t kMaxBytes = 128;
  if (scope.size() <= kMaxBytes) return absl::OkStatus();
  return Error(Reason::kInvalidRequest, "the cache scope has {} bytes; give at most {}",
               scope.size(), kMaxBytes);
}

absl::StatusOr<std::vector<std::string>> HandleOverflow(const SessionInfo& session,
                                                        const Model& model, Transcript& transcript,
                                                        size_t newest, int context,
                                                        int reply_tokens) {
  if (session.overflow == Overflow::kError) return std::vector<std::string>();
  const auto count = [&](std::span<const Message> messages) -> absl::StatusOr<int> {
    const Transcript trial{.messages = {messages.begin(), messages.end()},
                           .options = transcript.options};
    ASSIGN_OR_RETURN(const auto tokens, TokensAhead(model, SessionKind::kChat, trial));
    return static_cast<int>(tokens.size());
  };
  return DropOldest(transcript, static_cast<int>(newest), context, reply_tokens, count);
}

}  // namespace anelmd
