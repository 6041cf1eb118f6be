#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "daemon/platform/memory_pressure.h"

namespace anelmd {

// Checks Linux's reports of memory pressure against its own totals. Without privilege, the first
// stall after a watch begins is reported however short it is, as if all since boot were in it.
class StallMeter {
 public:
  // Microseconds for which some task, or every task, waited for memory within two seconds.
  static constexpr int64_t kWarningStall = 300'000;
  static constexpr int64_t kCriticalStall = 800'000;

  // The highest level that the stalls since the last call bear out. `totals` is the text of
  // /proc/pressure/memory.
  std::optional<MemoryPressure> Read(std::string_view totals);

 private:
  int64_t some_ = 0;
  int64_t full_ = 0;
};

}  // namespace anelmd
