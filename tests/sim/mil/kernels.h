// The innermost loops. Each has a portable form and, on x86, a faster one with the same bits.
#pragma once

#include <cstdint>

#include "tests/sim/mil/half.h"

namespace sim {

inline constexpr int64_t kPanelWidth = 16;

void Widen(const Half* from, int64_t count, float* to, bool flush_subnormals = false);
void Narrow(const float* from, int64_t count, Half* to);

// The largest magnitude. It is not finite if any element is not.
Half MaxMagnitude(const Half* values, int64_t count);

// Multiplies x, [rows, depth], by a panel, [depth, kPanelWidth], summing in fp32 in index order.
// Writes kPanelWidth sums for each row, first row first, `out_stride` apart.
void MultiplyPanel(const float* x, int64_t rows, int64_t depth, const Half* panel, float* out,
                   int64_t out_stride);

// to[c * to_stride + r] = from[r * from_stride + c]
void TransposeMatrix(const Half* from, int64_t rows, int64_t columns, int64_t from_stride, Half* to,
                     int64_t to_stride);

// For tests that compare the two forms. Affects the whole process.
void UsePortableKernels(bool portable);

}  // namespace sim
