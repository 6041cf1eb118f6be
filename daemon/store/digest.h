#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace anelmd {

// XXH3, which is the same in every release. It finds accidents, not forgeries. To digest a list,
// give each item the digest so far as its `seed`.
uint64_t Digest(std::span<const std::byte> bytes, uint64_t seed = 0);

inline uint64_t Digest(std::string_view text, uint64_t seed = 0) {
  return Digest(std::as_bytes(std::span(text)), seed);
}

}  // namespace anelmd
