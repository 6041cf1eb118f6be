#include "daemon/platform/stall_meter.h"

#include <charconv>
#include <utility>

namespace anelmd {
namespace {

// Gives the growth of the total on the line that begins with `line`, and updates `last`.
int64_t Growth(std::string_view totals, std::string_view line, int64_t& last) {
  constexpr std::string_view kKey = "total=";
  const size_t key = totals.find(kKey, totals.find(line));
  if (key == std::string_view::npos) return 0;
  int64_t total = last;
  std::from_chars(totals.data() + key + kKey.size(), totals.data() + totals.size(), total);
  return total - std::exchange(last, total);
}

}  // namespace

std::optional<MemoryPressure> StallMeter::Read(std::string_view totals) {
  const int64_t some = Growth(totals, "some", some_);
  const int64_t full = Growth(totals, "full", full_);
  // The kernel's window may reach back past the last call.
  if (full >= kCriticalStall / 2) return MemoryPressure::kCritical;
  if (some >= kWarningStall / 2) return MemoryPressure::kWarning;
  return std::nullopt;
}

}  // namespace anelmd
