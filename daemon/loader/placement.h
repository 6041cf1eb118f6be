#pragma once

#include <memory>

#include "daemon/backend/backend.h"
#include "daemon/engine/engine.h"

namespace anelmd {

// A model in memory, and the engine that runs it.
struct Placement {
  std::shared_ptr<Backend> backend;
  Engine* engine = nullptr;
};

}  // namespace anelmd
