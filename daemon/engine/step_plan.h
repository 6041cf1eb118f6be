#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "daemon/backend/backend.h"

namespace anelmd {

// A job that could use a step.
struct Claim {
  const BackendInfo* backend = nullptr;  // the same pointer for the same backend
  int rows = 0;                          // the tokens that it has waiting; at least one
  int logit_rows = 0;                    // how many of the last of them need logits
  uint64_t last_step = 0;                // when it was last served; 0 for never
  bool background = false;
};

struct Grant {
  int claim = 0;  // an index
  int rows = 0;
  int logit_rows = 0;

  bool operator==(const Grant&) const = default;
};

// Shares out one step of one backend; it is empty only if `claims` is. The backend is that of the
// claim that has waited longest. Every reply in progress gets its row first. Prompts take the
// rest in turn, and only a small chunk while any reply is waiting on them. Background work runs
// when there is no other.
std::vector<Grant> PlanStep(std::span<const Claim> claims);

}  // namespace anelmd
