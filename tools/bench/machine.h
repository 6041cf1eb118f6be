#pragma once

#include <cstdint>
#include <string_view>

// What this machine can do at best. Each measurement keeps `threads` busy for under a second or so.
namespace anelm_bench {

// Bytes a second, over a buffer of `bytes`, by the best of several patterns of access.
double MeasureReading(int64_t bytes, int threads);

// kNarrow is for weights of under 8 bits, whose products can be summed in 16 bits.
enum class Operands : uint8_t { kFloat, kInt8, kNarrow };

// Multiply-adds a second, between registers and with no scales to apply, by the instructions of the
// daemon's `kernels`. 0 for kernels that we have no loop for.
double MeasureArithmetic(std::string_view kernels, Operands operands, int threads);

}  // namespace anelm_bench
