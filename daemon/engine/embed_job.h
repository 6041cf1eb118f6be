#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "daemon/engine/job.h"
#include "daemon/model/pooling.h"

namespace anelmd {

struct PooledText {
  std::vector<float> values;
  int cached_tokens = 0;
};

// Pools the final hidden states of `tokens` into `dimensions` values, and calls `done` once. The
// backend must give hidden states. Such jobs fill a step together, as the inputs of one call do.
std::shared_ptr<Job> MakeEmbedJob(std::shared_ptr<Context> context, Sponsor sponsor,
                                  std::vector<TokenId> tokens, const Pooler& pooler, int dimensions,
                                  std::function<void(absl::StatusOr<PooledText>)> done);

}  // namespace anelmd
