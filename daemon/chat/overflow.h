#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/store/session_record.h"

namespace anelmd {

// The tokens of a chat's prompt. CONTEXT_OVERFLOW may stand for a count that is far too large.
using CountTokens = std::function<absl::StatusOr<int>(std::span<const Message>)>;

// Drops a chat's oldest messages if it and `reply_tokens` more would pass `context`, and gives
// their ids. It drops a quarter more than it must, since all that follows a gap is computed again.
//
// System messages, the first user message and the last `newest` stay, and a tool call goes only
// with its results. Roles that alternated still do, while there is any such way. If nothing would
// leave room for one token, nothing is dropped.
absl::StatusOr<std::vector<std::string>> DropOldest(Transcript& transcript, int newest, int context,
                                                    int reply_tokens, const CountTokens& count);

}  // namespace anelmd
