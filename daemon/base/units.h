#pragma once

#include <cstdint>
#include <string>

namespace anelmd {

inline constexpr int64_t kKiB = 1024;
inline constexpr int64_t kMiB = 1024 * kKiB;
inline constexpr int64_t kGiB = 1024 * kMiB;

// For messages: "512 B", "1.5 MiB".
std::string FormatBytes(int64_t bytes);

template <typename Integer>
constexpr Integer CeilDiv(Integer value, Integer divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename Integer>
constexpr Integer RoundUp(Integer value, Integer multiple) {
  return CeilDiv(value, multiple) * multiple;
}

}  // namespace anelmd
