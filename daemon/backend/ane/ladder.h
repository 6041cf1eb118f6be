#pragma once

#include <optional>
#include <span>
#include <vector>

#include "daemon/backend/ane/arena.h"
#include "daemon/backend/ane/compiler/program.h"

namespace anelmd::ane {

// A shape, and the estimated time of one dispatch in it.
struct Rung {
  Shape shape;
  double seconds = 0;
};

// One dispatch of a step.
struct Pass {
  // The next `rows` new positions of a need.
  struct Part {
    int need = 0;
    int rows = 0;

    friend bool operator==(const Part&, const Part&) = default;
  };

  Shape shape;
  std::vector<Part> parts;

  friend bool operator==(const Pass&, const Pass&) = default;
};

struct StepPlan {
  std::vector<Pass> passes;
  double seconds = 0;  // an estimate
};

// Cuts a step into dispatches of these shapes, at the least cost that it can find. Sequences that
// cannot all stay in one arena push each other out, at `refill_seconds` for each position.
// Nothing if a sequence is too long for every shape.
std::optional<StepPlan> PlanPasses(std::span<const Rung> rungs, std::span<const Need> needs,
                                   double refill_seconds);

}  // namespace anelmd::ane
