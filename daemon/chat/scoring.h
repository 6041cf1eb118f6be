#pragma once

#include <string>
#include <vector>

#include "daemon/base/cancel.h"
#include "daemon/chat/requests.h"
#include "daemon/chat/route.h"
#include "daemon/engine/logits.h"

namespace anelmd {

struct Scores {
  std::vector<TokenScore> tokens;
  std::string backend;
  std::string fallback_reason;
  PromptStart start;
};

// The log-probability of each token of a continuation, as Score in inference.proto has it. Blocks.
// The route has not begun.
absl::StatusOr<Scores> ScoreOn(Route& route, const Input& context, const Input& continuation,
                               const Cancellation& cancellation);

}  // namespace anelmd
