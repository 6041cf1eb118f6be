#pragma once

#include "daemon/backend/ane/compiler/chip.h"
#include "daemon/backend/ane/compiler/graph.h"

namespace anelmd::ane {

// An estimate of one run of `graph`, by the model that tools/bench/ane_cost.py states.
double EstimateSeconds(const Graph& graph, Chip chip);

}  // namespace anelmd::ane
