#pragma once

#include "daemon/backend/cpu/kernels/kernels.h"

// Register tiles: a few rows against a few panels, written once over an instruction set `S`.
//
// Each set's file is compiled with flags that other CPUs lack, so no function may be shared
// between files. Hence everything is a template of `S`, which is local to its file, and nothing
// calls the standard library. `S` has:
//   Floats, Ints       16 lanes each, and the operations on them that are used here
//   kStreamLead        how many bytes ahead of each stream of weights a core should prefetch
//   kFloatRows         the most rows in a tile of floats, and
//   kFloatVectors      the most rows times panels
namespace anelmd::cpu::simd {

#define ANELM_INLINED __attribute__((always_inline))
#define ANELM_INLINE inline ANELM_INLINED
#define ANELM_OUTLINE __attribute__((noinline))
#define ANELM_UNROLL _Pragma("GCC unroll 8")
#define ANELM_ROLLED _Pragma("GCC unroll 1")

template <typename S>
ANELM_INLINE int CeilDivide(int value, int divisor) {
  return (value + divisor - 1) / divisor;
}

template <int kValue>
struct Constant {
  static constexpr int value = kValue;
};

// Calls tile(Constant<n>, first) over `count` items, with n as large as it can be.
template <int kMost, typename Tile>
ANELM_INLINE void ForRows(int count, const Tile& tile, int first = 0) {
  for (; count - first >= kMost; first += kMost) tile(Constant<kMost>{}, first);
  if constexpr (kMost > 1) ForRows<kMost - 1>(count, tile, first);
}

// The same with n of 4, 2 or 1, and at most kMost.
template <int kMost, typename Tile>
ANELM_INLINE void ForPanels(int count, const Tile& tile, int first = 0) {
  constexpr int kWidth = kMost >= 4 ? 4 : (kMost >= 2 ? 2 : 1);
  for (; count - first >= kWidth; first += kWidth) tile(Constant<kWidth>{}, first);
  if constexpr (kWidth > 1) ForPanels<kWidth / 2>(count, tile, first);
}

enum class FloatFormat : uint8_t { kF16, kBf16 };

template <typename S, int kRows, int kPanels>
struct Totals {
  typename S::Floats sums[kRows][kPanels];

  ANELM_INLINE Totals() {
    ANELM_UNROLL for (int row = 0; row < kRows; ++row) {
      ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) sums[row][panel] = S::Splat(0.0F);
    }
  }

  // Adds one input of each row times 16 weights of each panel.
  template <FloatFormat kFormat>
  ANELM_INLINE void Add(const float* input, size_t stride, const uint16_t* const* panels,
                        size_t offset) {
    typename S::Floats weights[kPanels];
    ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
      weights[panel] = kFormat == FloatFormat::kF16 ? S::LoadHalf(panels[panel] + offset)
                                                    : S::LoadBf16(panels[panel] + offset);
    }
    ANELM_UNROLL for (int row = 0; row < kRows; ++row) {
      const typename S::Floats x = S::Splat(input[row * stride]);
      ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
        sums[row][panel] = S::Fma(x, weights[panel], sums[row][panel]);
      }
    }
  }

  ANELM_INLINE void Store(float* output, size_t stride, int gap = 1) const {
    ANELM_UNROLL for (int row = 0; row < kRows; ++row) {
      ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
        S::Store(output + row * stride + panel * gap * kLanes, sums[row][panel]);
      }
    }
  }
};

inline constexpr int kCacheLine = 64;

// Panels that are read side by side, and meet every row before others are read.
struct Strip {
  int first, panels;
  int gap;   // from each of its panels to the next
  int next;  // from each of its panels to that of the following strip
};

// Covers the panels with strips, of even widths if the panels are even. If the rows take one pass,
// memory is the limit, and gives a core most when it reads several long streams. Else a strip and
// the next must stay in the second cache.
template <typename S, typename Visit>
ANELM_INLINE void ForStrips(int panels, int passes, const Visit& visit) {
  const int width = passes == 1 && panels % 4 != 0 && panels % 6 == 0 ? 6 : 4;
  const int whole = panels / width;
  const int rest = panels % width;
  for (int i = 0; i < whole + (rest > 0 ? 1 : 0); ++i) {
    const Strip strip = passes == 1 ? Strip{i, width, whole, 1} : Strip{i * width, width, 1, width};
    visit(i < whole ? strip : Strip{whole * width, rest, 1, rest});
  }
}

// How far ahead of its reads a pass over a strip prefetches, for each step along the panels.
// A lone pass stays a little ahead. Several passes each fetch a share of the next strip, so that
// memory works during all of them.
template <typename S>
class Lookahead {
 public:
  ANELM_INLINE Lookahead(const Strip& strip, size_t steps, size_t step_bytes, int pass, int passes)
      : lag_(step_bytes - (step_bytes + passes - 1) / passes),
        ahead_(passes == 1 ? S::kStreamLead
                           : steps * (strip.next * step_bytes + pass * (step_bytes - lag_))) {}

  ANELM_INLINE size_t Next() { return ahead_ -= lag_; }

 private:
  size_t lag_;  // what a step reads, less what it fetches
  size_t ahead_;
};

template <typename S>
ANELM_INLINE void Prefetch(const void* address, size_t ahead) {
  // An integer, because the address may lie past the end of the weights.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(address) + ahead));
}

template <typename S, FloatFormat kFormat, int kRows, int kPanels>
ANELM_OUTLINE void FloatTile(const FloatProduct& product, int row, int first_panel, int gap,
                             Lookahead<S> ahead) {
  const float* input = product.input + row * product.input_stride;
  const size_t depth = product.depth;
  const uint16_t* panels[kPanels];
  ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
    panels[panel] = product.weights + (first_panel + panel * gap) * depth * kLanes;
  }
  Totals<S, kRows, kPanels> totals;
  const auto add = [&](size_t i) ANELM_INLINED {
    totals.template Add<kFormat>(input + i, product.input_stride, panels, i * kLanes);
  };
  for (size_t i = 0; i + 1 < depth; i += 2) {
    const size_t distance = ahead.Next();
    ANELM_UNROLL for (const uint16_t* panel : panels) Prefetch<S>(panel + i * kLanes, distance);
    add(i);
    add(i + 1);
  }
  if (depth % 2 != 0) add(depth - 1);
  totals.Store(product.output + row * product.output_stride + first_panel * kLanes,
               product.output_stride, gap);
}

template <typename S, FloatFormat kFormat>
void MultiplyFloat(const FloatProduct& product) {
  const int passes = CeilDivide<S>(product.rows, S::kFloatRows);
  ForStrips<S>(product.panels, passes, [&](const Strip& strip) {
    int pass = 0;
    ForRows<S::kFloatRows>(product.rows, [&](auto rows, int row) {
      constexpr int kRows = decltype(rows)::value;
      const Lookahead<S> ahead(strip, product.depth / 2, kCacheLine, pass++, passes);
      ForPanels<S::kFloatVectors / kRows>(strip.panels, [&](auto panels, int index) {
        FloatTile<S, kFormat, kRows, decltype(panels)::value>(
            product, row, strip.first + index * strip.gap, strip.gap, ahead);
      });
    });
  });
}

}  // namespace anelmd::cpu::simd
