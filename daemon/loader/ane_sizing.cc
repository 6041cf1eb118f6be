#include "daemon/loader/ane_sizing.h"

#include <algorithm>

#include "daemon/backend/ane/device/device.h"
#include "daemon/base/units.h"

namespace anelmd {

int64_t CpuCopyBytes(const ModelSpec& spec, bool int8) {
  return CountParameters(spec) / 8 * (int8 ? 9 : 16);
}

absl::StatusOr<Ladders> FitLadders(const ane::Compiler& compiler, std::span<const ane::Form> forms,
                                   int64_t bytes, int64_t cpu_bytes) {
  const auto within = [&](int64_t room) {
    Ladders ladders;
    for (const ane::Form form : forms) {
      // Idle models give up their program slots.
      std::vector<ane::Shape> ladder = compiler.Ladder(form, ane::kProgramBudget, room);
      if (!ladder.empty()) ladders[form] = std::move(ladder);
    }
    return ladders;
  };
  Ladders ladders = within(cpu_bytes <= bytes ? bytes - cpu_bytes : bytes);
  if (!ladders.empty()) return ladders;
  if (!within(bytes).empty()) {
    return Error(Reason::kOutOfMemory,
                 "the {} of memory that is left cannot hold both its programs and the CPU's copy "
                 "({}), which long conversations need; --backend ane does without that copy",
                 FormatBytes(bytes), FormatBytes(cpu_bytes));
  }
  return Error(Reason::kOutOfMemory,
               "it does not fit the {} program slots and the {} of memory that are left; use "
               "narrower --weights or a smaller model, or unload another",
               ane::kProgramBudget, FormatBytes(std::max<int64_t>(bytes, 0)));
}

}  // namespace anelmd
