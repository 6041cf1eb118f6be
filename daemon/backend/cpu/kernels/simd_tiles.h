#pragma once

#include "daemon/backend/cpu/kernels/kernels.h"

// Register tiles: a few rows against a few panels, written once over an instruction set `S`.
//
// Each set's file is compiled with flags that other CPUs lack, so no function may be shared
// between files. Hence everything is a template of `S`, which is local to its file, and nothing
// calls the standard library. `S` has:
//   Floats, Ints       16 lanes each, and the operations on them that are used here
//   Weights            64 int8 weights, which Dot() multiplies by one group of a block's inputs
//   kInt8Rows          the most rows in a tile, and
//   kInt8Vectors       the most rows times panels; likewise kFloatRows and kFloatVectors
namespace anelmd::cpu::simd {

#define ANELM_INLINE inline __attribute__((always_inline))
#define ANELM_UNROLL _Pragma("GCC unroll 8")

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

// The same with n of 4, 2 or 1, and at most kMost. `count - first` is a multiple of kLeast.
template <int kMost, int kLeast = 1, typename Tile>
ANELM_INLINE void ForPanels(int count, const Tile& tile, int first = 0) {
  constexpr int kWidth = kMost >= 4 ? 4 : (kMost >= 2 ? 2 : 1);
  for (; count - first >= kWidth; first += kWidth) tile(Constant<kWidth>{}, first);
  if constexpr (kWidth > kLeast) ForPanels<kWidth / 2, kLeast>(count, tile, first);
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

  ANELM_INLINE void Store(float* output, size_t stride) const {
    ANELM_UNROLL for (int row = 0; row < kRows; ++row) {
      ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
        S::Store(output + row * stride + panel * kLanes, sums[row][panel]);
      }
    }
  }
};

inline constexpr int kCacheLine = 64;
// The panels that are read side by side.
inline constexpr int kStrip = 4;

// How far ahead of each panel's reads to prefetch. Short panels end before a stream is up to
// speed, so they fetch the next strip, as long as the second-level cache can hold two.
template <typename S>
ANELM_INLINE size_t PrefetchDistance(size_t panel_bytes) {
  constexpr size_t kShortPanel = 32768;
  return panel_bytes <= kShortPanel ? kStrip * panel_bytes : 1024;
}

template <typename S>
ANELM_INLINE void Prefetch(const void* address, size_t ahead) {
  // An integer, because the address may lie past the end of the weights.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(address) + ahead));
}

template <typename S, FloatFormat kFormat, int kRows, int kPanels>
void FloatTile(const FloatProduct& product, int first_row, int first_panel) {
  const float* input = product.input + first_row * product.input_stride;
  const uint16_t* panels[kPanels];
  ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
    panels[panel] =
        product.weights + static_cast<size_t>(first_panel + panel) * product.depth * kLanes;
  }
  const size_t ahead = PrefetchDistance<S>(sizeof(uint16_t) * kLanes * product.depth);
  Totals<S, kRows, kPanels> totals;
  for (int i = 0; i < product.depth; ++i) {
    ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
      Prefetch<S>(panels[panel] + i * kLanes, ahead);
    }
    totals.template Add<kFormat>(input + i, product.input_stride, panels, i * kLanes);
  }
  totals.Store(product.output + first_row * product.output_stride + first_panel * kLanes,
               product.output_stride);
}

template <typename S, int kRows, int kPanels>
void Int8Tile(const Int8Product& product, int first_row, int first_panel) {
  const size_t stride = product.input_stride;
  const size_t depth = product.depth;
  const ActivationBlock* input = product.input + first_row * stride;
  const Int8WeightBlock* weights = product.weights + first_panel * depth;
  const size_t ahead = PrefetchDistance<S>(depth * sizeof(Int8WeightBlock));
  Totals<S, kRows, kPanels> totals;
  for (size_t block = 0; block < depth; ++block, ++input, ++weights) {
    typename S::Ints sums[kRows][kPanels];
    ANELM_UNROLL for (int row = 0; row < kRows; ++row) {
      ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
        sums[row][panel] = S::StartDot(input[row * stride]);
      }
    }
    // Unrolled, the compiler reorders these exact sums and runs out of registers.
    _Pragma("GCC unroll 1") for (int group = 0; group < kBlock / 4; ++group) {
      ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
        const int8_t* quants = weights[panel * depth].quants[group][0];
        Prefetch<S>(quants, ahead);
        const typename S::Weights ready = S::LoadWeights(quants);
        ANELM_UNROLL for (int row = 0; row < kRows; ++row) {
          sums[row][panel] = S::Dot(sums[row][panel], ready, input[row * stride], group);
        }
      }
    }
    ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
      Prefetch<S>(weights[panel * depth].scales, ahead);
      const typename S::Floats scales = S::LoadHalf(weights[panel * depth].scales);
      ANELM_UNROLL for (int row = 0; row < kRows; ++row) {
        const typename S::Floats scale = S::Mul(scales, S::Splat(input[row * stride].scale));
        totals.sums[row][panel] =
            S::Fma(S::ToFloats(sums[row][panel]), scale, totals.sums[row][panel]);
      }
    }
  }
  totals.Store(product.output + first_row * product.output_stride + first_panel * kLanes,
               product.output_stride);
}

// Covers a product with tiles: tile(Constant<rows>, Constant<panels>, first_row, first_panel).
// A few panels meet every row before the next are read, so weights come from memory once.
template <int kMostRows, int kMostVectors, int kLeastPanels = 1, typename Tile>
ANELM_INLINE void ForTiles(int rows, int panels, const Tile& tile) {
  for (int strip = 0; strip < panels; strip += kStrip) {
    const int end = strip + kStrip < panels ? strip + kStrip : panels;
    ForRows<kMostRows>(rows, [&](auto row_count, int row) {
      ForPanels<kMostVectors / decltype(row_count)::value, kLeastPanels>(
          end, [&](auto panel_count, int panel) { tile(row_count, panel_count, row, panel); },
          strip);
    });
  }
}

template <typename S>
void MultiplyInt8(const Int8Product& product) {
  ForTiles<S::kInt8Rows, S::kInt8Vectors>(
      product.rows, product.panels, [&](auto rows, auto panels, int row, int panel) {
        Int8Tile<S, decltype(rows)::value, decltype(panels)::value>(product, row, panel);
      });
}

template <typename S, FloatFormat kFormat>
void MultiplyFloat(const FloatProduct& product) {
  ForTiles<S::kFloatRows, S::kFloatVectors>(
      product.rows, product.panels, [&](auto rows, auto panels, int row, int panel) {
        FloatTile<S, kFormat, decltype(rows)::value, decltype(panels)::value>(product, row, panel);
      });
}

}  // namespace anelmd::cpu::simd
