#include "daemon/loader/residency.h"

#include <algorithm>

namespace anelmd {

std::chrono::nanoseconds DefaultKeepAlive(std::chrono::seconds setting,
                                          std::chrono::nanoseconds load_time) {
  const std::chrono::nanoseconds least = std::min<std::chrono::seconds>(setting, kMaxKeepAlive);
  return std::clamp(30 * load_time, least, 6 * least);
}

std::optional<size_t> CountToUnload(std::span<const int64_t> needs, int64_t free_bytes,
                                    std::span<const int64_t> idle) {
  for (const int64_t need : needs) {
    int64_t room = free_bytes;
    size_t count = 0;
    while (room < need && count < idle.size()) room += idle[count++];
    if (room >= need) return count;
  }
  return std::nullopt;
}

}  // namespace anelmd
