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
};

// The log-probability of each token of `continuation`, as Score in inference.proto has it. Blocks.
absl::StatusOr<Scores> Score(Loader& loader, const std::shared_ptr<const Model>& model,
                             const Input& context, const Input& continuation,
                             const Cancellation& cancellation, bool no_fallback = false);

}  // namespace anelmd
