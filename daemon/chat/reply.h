#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "daemon/base/cancel.h"
#include "daemon/base/progress.h"
#include "daemon/chat/guide.h"
#include "daemon/chat/reply_parser.h"
#include "daemon/chat/requests.h"
#include "daemon/chat/route.h"
#include "daemon/engine/jobs.h"

namespace anelmd {

// Where a reply goes as it comes. All run on the caller's thread, and may block.
struct ReplySink {
  ProgressCallback progress;
  std::function<void(const ReplyDelta&)> delta;
  std::function<void(const PromptStart&)> start;  // at most once; may be empty
};

struct Reply {
  ReplyDelta whole;
  FinishReason finish_reason = FinishReason::kLength;
  std::string stop;
  bool context_full = false;
  int cached_tokens = 0;
  int guessed_tokens = 0;
  int accepted_guesses = 0;
  std::chrono::nanoseconds prompt_time{}, generation_time{};
};

// Has an engine generate a reply, and passes it to `sink` until it ends. While the sink blocks,
// deltas merge, and after some hundreds of tokens the reply pauses. `cancellation` gives
// CANCELLED; `interruption` gives the reply so far. `parser` is not used once this has returned.
// `guide`, if not null, is run on this thread, so a blocked sink then pauses the reply at once.
// If the route's context fills or its device fails, the reply moves on where the route allows,
// and leaves its draft model behind.
absl::StatusOr<Reply> StreamReply(Route& route, const ReplyRequest& request, ReplyParser& parser,
                                  Guide* guide, const ReplySink& sink,
                                  const Cancellation& cancellation,
                                  const Cancellation& interruption);

}  // namespace anelmd
