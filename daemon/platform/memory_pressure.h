#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "daemon/base/status.h"

namespace anelmd {

enum class MemoryPressure : uint8_t { kWarning, kCritical };

// Called on a thread of the watch's, one call at a time.
using PressureHandler = std::function<void(MemoryPressure)>;

// Destroying it waits for a call in progress, and there is none after that.
class PressureWatch {
 public:
  virtual ~PressureWatch() = default;
};

// Has the system say when the machine is short of memory, with no polling. Fails on a Linux that
// has no pressure stall information, or keeps its triggers from this user (before 6.5).
absl::StatusOr<std::unique_ptr<PressureWatch>> WatchMemoryPressure(PressureHandler handler);

}  // namespace anelmd
