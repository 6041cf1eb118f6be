#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/base/cancel.h"
#include "daemon/chat/requests.h"
#include "daemon/engine/logits.h"
#include "daemon/loader/loader.h"

namespace anelmd {

struct Scores {
  std::vector<TokenScore> tokens;
  std::string backend;
  std::string fallback_reason;
  PromptStart start;
};

// The log-probability of each token of a continuation, as Score in inference.proto has it. Blocks.
absl::StatusOr<Scores> Score(Loader& loader, const Caller& caller,
                             const std::shared_ptr<const Model>& model, const ScoreRequest& request,
                             const Cancellation& cancellation);

}  // namespace anelmd
