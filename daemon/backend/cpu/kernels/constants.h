#pragma once

#include <cstdint>

// Numbers that the scalar kernels and the vector ones must share to agree bit for bit.
namespace anelmd::cpu {

// exp(x) = 2^n * p(r), where n = round(x / ln 2) and r = x - n ln 2. The polynomial is Taylor's,
// whose error for |r| <= ln 2 / 2 is 5e-9. Clamping x keeps 2^n a normal float.
inline constexpr float kExpLowest = -80.0F;
inline constexpr float kExpHighest = 80.0F;
inline constexpr float kLog2E = 1.44269504F;
inline constexpr float kLn2High = 0.693359375F;
inline constexpr float kLn2Low = -2.12194440e-4F;
inline constexpr float kExpTerms[] = {1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24,
                                      1.0F / 6,    1.0F / 2,   1.0F,       1.0F};

// A block with nothing larger is quantised as zeros, so that 127 / max stays finite.
inline constexpr float kSmallestBlockMax = 1e-30F;

// An input's scale loses its last two bits, so that its product with 1.5 * 2^23 is exact.
inline constexpr uint32_t kScaleBits = ~uint32_t{3};

inline constexpr float kLargestHalf = 65504.0F;

// Stands for the score of a key that is out of range.
inline constexpr float kLowestScore = -3e38F;

}  // namespace anelmd::cpu
