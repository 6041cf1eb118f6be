#include "tests/sim/mil/kernels.h"

#include <algorithm>
#include <cstring>

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#endif

namespace sim {
namespace {

bool portable_only = false;

[[gnu::always_inline]] inline Half MaxMagnitudeLoop(const Half* values, int64_t count) {
  int16_t largest = 0;
  for (int64_t i = 0; i < count; ++i) largest = std::max<int16_t>(largest, values[i] & 0x7FFF);
  return largest;
}

#ifdef __x86_64__
#define SIM_AVX2 __attribute__((target("avx2,fma,f16c")))

bool UseAvx2() {
  static const bool present = [] {
    unsigned a = 0, b = 0, c = 0, d = 0;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
  }();
  return present && !portable_only;
}

SIM_AVX2 __m128i Load(const Half* from) {
  return _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
}

// The two conversions return how many elements they did.
SIM_AVX2 int64_t WidenAvx2(const Half* from, int64_t count, float* to, bool flush) {
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    __m128i halves = Load(from + i);
    if (flush)
      halves = _mm_sign_epi16(halves, _mm_and_si128(halves, _mm_set1_epi16(kHalfInfinity)));
    _mm256_storeu_ps(to + i, _mm256_cvtph_ps(halves));
  }
  return i;
}

SIM_AVX2 int64_t NarrowAvx2(const float* from, int64_t count, Half* to) {
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i),
                     _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
  }
  return i;
}

SIM_AVX2 Half MaxMagnitudeAvx2(const Half* values, int64_t count) {
  return MaxMagnitudeLoop(values, count);
}

// The product of two halves is exact in fp32, so fusing it with the sum changes no bit.
template <int kRows>
SIM_AVX2 void MultiplyRows(const float* x, int64_t depth, const Half* panel, float* out,
                           int64_t out_stride) {
  __m256 low[kRows];
  __m256 high[kRows];
#pragma GCC unroll 4
  for (int r = 0; r < kRows; ++r) low[r] = high[r] = _mm256_setzero_ps();
  for (int64_t k = 0; k < depth; ++k, panel += kPanelWidth) {
    const __m256 y_low = _mm256_cvtph_ps(Load(panel));
    const __m256 y_high = _mm256_cvtph_ps(Load(panel + 8));
#pragma GCC unroll 4
    for (int r = 0; r < kRows; ++r) {
      const __m256 factor = _mm256_set1_ps(x[r * depth + k]);
      low[r] = _mm256_fmadd_ps(factor, y_low, low[r]);
      high[r] = _mm256_fmadd_ps(factor, y_high, high[r]);
    }
  }
#pragma GCC unroll 4
  for (int r = 0; r < kRows; ++r) {
    _mm256_storeu_ps(out + r * out_stride, low[r]);
    _mm256_storeu_ps(out + r * out_stride + 8, high[r]);
  }
}

SIM_AVX2 void MultiplyPanelAvx2(const float* x, int64_t rows, int64_t depth, const Half* panel,
                                float* out, int64_t stride) {
  int64_t r = 0;
  for (; r + 4 <= rows; r += 4)
    MultiplyRows<4>(x + r * depth, depth, panel, out + r * stride, stride);
  for (; r < rows; ++r) MultiplyRows<1>(x + r * depth, depth, panel, out + r * stride, stride);
}
#endif

// Three rounds of interleaving row i with row i + 4 transpose an 8 x 8 tile.
void TransposeTile(const Half* from, int64_t from_stride, Half* to, int64_t to_stride) {
  using Row = Half __attribute__((vector_size(16)));
  Row rows[8];
  for (int i = 0; i < 8; ++i) std::memcpy(&rows[i], from + i * from_stride, sizeof(Row));
  for (int round = 0; round < 3; ++round) {
    Row mixed[8];
    for (int i = 0; i < 4; ++i) {
      mixed[2 * i] = __builtin_shufflevector(rows[i], rows[i + 4], 0, 8, 1, 9, 2, 10, 3, 11);
      mixed[2 * i + 1] = __builtin_shufflevector(rows[i], rows[i + 4], 4, 12, 5, 13, 6, 14, 7, 15);
    }
    for (int i = 0; i < 8; ++i) rows[i] = mixed[i];
  }
  for (int i = 0; i < 8; ++i) std::memcpy(to + i * to_stride, &rows[i], sizeof(Row));
}

}  // namespace

void UsePortableKernels(bool portable) { portable_only = portable; }

void Widen(const Half* from, int64_t count, float* to, bool flush_subnormals) {
  int64_t i = 0;
#ifdef __x86_64__
  if (UseAvx2()) i = WidenAvx2(from, count, to, flush_subnormals);
#endif
  for (; i < count; ++i) to[i] = FromHalf(flush_subnormals ? FlushSubnormal(from[i]) : from[i]);
}

void Narrow(const float* from, int64_t count, Half* to) {
  int64_t i = 0;
#ifdef __x86_64__
  if (UseAvx2()) i = NarrowAvx2(from, count, to);
#endif
  for (; i < count; ++i) to[i] = ToHalf(from[i]);
}

Half MaxMagnitude(const Half* values, int64_t count) {
#ifdef __x86_64__
  if (UseAvx2()) return MaxMagnitudeAvx2(values, count);
#endif
  return MaxMagnitudeLoop(values, count);
}

void MultiplyPanel(const float* x, int64_t rows, int64_t depth, const Half* panel, float* out,
                   int64_t out_stride) {
#ifdef __x86_64__
  if (UseAvx2()) return MultiplyPanelAvx2(x, rows, depth, panel, out, out_stride);
#endif
  for (int64_t r = 0; r < rows; ++r) {
    float sums[kPanelWidth] = {};
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t c = 0; c < kPanelWidth; ++c) {
        sums[c] += x[r * depth + k] * FromHalf(panel[k * kPanelWidth + c]);
      }
    }
    std::copy_n(sums, kPanelWidth, out + r * out_stride);
  }
}

void TransposeMatrix(const Half* from, int64_t rows, int64_t columns, int64_t from_stride, Half* to,
                     int64_t to_stride) {
  const int64_t tiled_rows = rows / 8 * 8;
  const int64_t tiled_columns = columns / 8 * 8;
  for (int64_t r = 0; r < tiled_rows; r += 8) {
    for (int64_t c = 0; c < tiled_columns; c += 8) {
      TransposeTile(from + r * from_stride + c, from_stride, to + c * to_stride + r, to_stride);
    }
  }
  for (int64_t c = tiled_columns; c < columns; ++c) {
    for (int64_t r = 0; r < tiled_rows; ++r) to[c * to_stride + r] = from[r * from_stride + c];
  }
  for (int64_t r = tiled_rows; r < rows; ++r) {
    for (int64_t c = 0; c < columns; ++c) to[c * to_stride + r] = from[r * from_stride + c];
  }
}

}  // namespace sim
