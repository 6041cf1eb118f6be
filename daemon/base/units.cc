#include "daemon/base/units.h"

#include <fmt/core.h>

namespace anelmd {

std::string FormatBytes(int64_t bytes) {
  const auto in = [bytes](int64_t unit) {
    return static_cast<double>(bytes) / static_cast<double>(unit);
  };
  if (bytes >= kGiB) return fmt::format("{:.1f} GiB", in(kGiB));
  if (bytes >= kMiB) return fmt::format("{:.1f} MiB", in(kMiB));
  if (bytes >= kKiB) return fmt::format("{:.1f} KiB", in(kKiB));
  return fmt::format("{} B", bytes);
}

}  // namespace anelmd
