#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "daemon/backend/backend.h"
#include "daemon/engine/engine.h"

namespace anelmd {

// A model in memory, and the engine that runs it.
struct Placement {
  std::shared_ptr<Backend> backend;
  Engine* engine = nullptr;
  std::vector<std::pair<std::string, int64_t>> bytes_by_format;

  // Why this is not the first choice of backend or form; else empty.
  std::string fallback_reason;
  // Whether it is the CPU, standing in for the Neural Engine.
  bool is_fallback = false;

  // The rest are for the Neural Engine.
  std::string form;
  bool simulated = false;
  int cpu_context = 0;  // what the CPU would hold, which is no less than the backend does
  bool may_fall_back = false;

  // Set by the loader, which counts the model as in use while any copy of this lives.
  std::shared_ptr<const void> lease;
  // For work that gives up the lease: cancelled once the model is to leave memory, which it does
  // when the last copy of `backend` has gone.
  std::shared_ptr<const Cancellation> retired;

  // For the loader: what unloading gives back to the budget for weights, and whether it is on the
  // CPU only because other models held the Neural Engine's program slots.
  int64_t charged_bytes = 0;
  bool crowded_out = false;
};

}  // namespace anelmd
