#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "daemon/backend/backend.h"
#include "daemon/engine/pace.h"
#include "daemon/engine/shares.h"

namespace anelmd {

// A job that could use a step.
struct Claim {
  const BackendInfo* backend = nullptr;  // the same pointer for the same backend
  Allowance allowance;                   // that backend's
  int rows = 0;                          // the tokens that it has waiting; at least one
  int logit_rows = 0;                    // how many of the last of them need logits
  int position = 0;                      // of the first of them
  uint64_t ticket = 0;                   // drawn when it came, and again whenever it is served
  Priority priority = Priority::kNormal;
  Standing standing{};
  bool in_batch = false;  // nobody waits for it alone, so others may fill the step that ends it
};

struct Grant {
  int claim = 0;  // an index
  int rows = 0;
  int logit_rows = 0;

  bool operator==(const Grant&) const = default;
};

// Shares out one step, whose `turn` is the priority of at least one claim. Claims queue by their
// standing, and an app's own take turns. The first in the queue is always served, and its backend
// is the step's. Replies in progress get a row each, and prompts get a chunk, which is small while
// anyone is waiting on it or if `brief`. Replies of other priorities ride along.
std::vector<Grant> PlanStep(std::span<const Claim> claims, Priority turn, bool brief = false);

}  // namespace anelmd
