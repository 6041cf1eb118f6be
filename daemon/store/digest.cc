#include "daemon/store/digest.h"

#include <xxhash.h>

namespace anelmd {

uint64_t Digest(std::span<const std::byte> bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace anelmd
