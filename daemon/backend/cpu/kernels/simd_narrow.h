#pragma once

#include "daemon/backend/cpu/kernels/simd_tiles.h"

// Products with weights of 4 to 6 bits. Beside what simd_tiles.h asks of it, `S` has:
//   kNarrowRows, kNarrowVectors   the largest tile
//   Bits(), Or()                  which make Weights from planes
//   kSumsPairs                    whether it lacks an instruction for a dot product. If so, it has
//                                 Pairs(), AddPairs() and AddWidened(); else DotUnsigned()
namespace anelmd::cpu::simd {

template <typename S, int kFormat, int kRows, int kPanels>
class NarrowTile {
 public:
  static void Run(const NarrowProduct& product, int first_row, int first_panel) {
    const size_t runs = product.depth / kLayout.run_blocks;
    const size_t panel_bytes = runs * kLayout.run_bytes;
    const size_t ahead = PrefetchDistance<S>(panel_bytes);
    const uint8_t* run = product.weights + first_panel * panel_bytes;
    Place place = {product.input + first_row * product.input_stride, product.input_stride, nullptr,
                   panel_bytes};
    Totals<S, kRows, kPanels> totals;
    for (size_t left = runs; left > 0; --left, run += kLayout.run_bytes) {
      Floats factors[kPanels][kFactors];
      ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
        const auto* halves = reinterpret_cast<const uint16_t*>(run + panel * panel_bytes);
        if constexpr (kLayout.has_steps) Prefetch<S>(halves, ahead);
        ANELM_UNROLL for (int kind = 0; kind < kFactors; ++kind) {
          factors[panel][kind] = S::LoadHalf(halves + kind * kLanes);
        }
      }
      place.weights = run + kLayout.head_bytes;
      _Pragma("GCC unroll 1") for (int block = 0; block < kLayout.run_blocks; ++block) {
        PrefetchBlock(place, ahead);
        ANELM_UNROLL for (int span = 0; span < kLayout.spans; ++span) {
          AddSpan(place, span, factors, totals);
        }
        ++place.input;
        place.weights += kLayout.block_bytes;
      }
    }
    totals.Store(product.output + first_row * product.output_stride + first_panel * kLanes,
                 product.output_stride);
  }

 private:
  using Floats = typename S::Floats;
  using Ints = typename S::Ints;

  static constexpr NarrowLayout kLayout = kNarrowLayouts[kFormat];
  static constexpr int kFactors = kLayout.has_offsets ? 2 : 1;  // the scale, and the offset
  static constexpr int kSpanGroups = kLayout.span / 4;
  // The groups whose pairs of products, of up to 2 * 127 * (2^bits - 1), add up within 16 bits.
  static constexpr int kSafeGroups = 128 >> kLayout.bits;
  static constexpr int kBatchGroups = kSafeGroups < kSpanGroups ? kSafeGroups : kSpanGroups;

  // One block of the tile's first row and first panel.
  struct Place {
    const ActivationBlock* input;
    size_t input_stride;
    const uint8_t* weights;
    size_t panel_bytes;

    [[nodiscard]] ANELM_INLINE const ActivationBlock& Input(int row) const {
      return input[row * input_stride];
    }
    [[nodiscard]] ANELM_INLINE const uint8_t* Weights(int panel) const {
      return weights + panel * panel_bytes;
    }
  };

  static ANELM_INLINE void PrefetchBlock(const Place& place, size_t ahead) {
    constexpr int kBytes = kLayout.has_steps ? kLayout.block_bytes : kLayout.run_bytes;
    ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
      ANELM_UNROLL for (int byte = 0; byte < kBytes; byte += kCacheLine) {
        Prefetch<S>(place.Weights(panel), ahead + byte);
      }
    }
  }

  static ANELM_INLINE typename S::Weights Unpack(const uint8_t* planes, int group) {
    const Piece* pieces = kPieces[kLayout.bits - 4][group];
    auto quants = S::Bits(planes + pieces[0].plane * kPlaneBytes, pieces[0].shift, pieces[0].mask);
    ANELM_UNROLL for (int i = 1; i < kMostPieces; ++i) {
      if (pieces[i].mask == 0) continue;
      quants = S::Or(
          quants, S::Bits(planes + pieces[i].plane * kPlaneBytes, pieces[i].shift, pieces[i].mask));
    }
    return quants;
  }

  // Which of an input's sums covers a span.
  static ANELM_INLINE int SumIndex(int span) { return kLayout.spans == 1 ? 0 : 1 + span; }

  // What takes the quants' zero away again.
  static ANELM_INLINE Ints Start(const ActivationBlock& input, int span) {
    return S::SplatShifted(kLayout.zero == 0 ? 0 : input.negated_sums[SumIndex(span)],
                           kLayout.zero_shift);
  }

  static ANELM_INLINE void SumInPairs(const Place& place, int span, Ints (&sums)[kRows][kPanels]) {
    ANELM_UNROLL for (int batch = 0; batch < kSpanGroups; batch += kBatchGroups) {
      Ints pairs[kRows][kPanels];
      ANELM_UNROLL for (int i = 0; i < kBatchGroups; ++i) {
        const int group = span * kSpanGroups + batch + i;
        ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
          const typename S::Weights quants = Unpack(place.Weights(panel), group);
          ANELM_UNROLL for (int row = 0; row < kRows; ++row) {
            const Ints more = S::Pairs(quants, place.Input(row), group);
            pairs[row][panel] = i == 0 ? more : S::AddPairs(pairs[row][panel], more);
          }
        }
      }
      ANELM_UNROLL for (int row = 0; row < kRows; ++row) {
        ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
          sums[row][panel] = S::AddWidened(
              batch == 0 ? Start(place.Input(row), span) : sums[row][panel], pairs[row][panel]);
        }
      }
    }
  }

  static ANELM_INLINE void SumByDots(const Place& place, int span, Ints (&sums)[kRows][kPanels]) {
    ANELM_UNROLL for (int i = 0; i < kSpanGroups; ++i) {
      const int group = span * kSpanGroups + i;
      ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
        const typename S::Weights quants = Unpack(place.Weights(panel), group);
        ANELM_UNROLL for (int row = 0; row < kRows; ++row) {
          const ActivationBlock& input = place.Input(row);
          sums[row][panel] =
              S::DotUnsigned(i == 0 ? Start(input, span) : sums[row][panel], quants, input, group);
        }
      }
    }
  }

  static ANELM_INLINE void AddSpan(const Place& place, int span,
                                   const Floats (&factors)[kPanels][kFactors],
                                   Totals<S, kRows, kPanels>& totals) {
    Ints sums[kRows][kPanels];
    if constexpr (S::kSumsPairs) {
      SumInPairs(place, span, sums);
    } else {
      SumByDots(place, span, sums);
    }
    ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
      Floats stepped[kFactors];
      ANELM_UNROLL for (int kind = 0; kind < kFactors; ++kind) {
        stepped[kind] = factors[panel][kind];
        if constexpr (kLayout.has_steps) {
          const uint8_t* steps = place.Weights(panel) + kLayout.steps_start;
          stepped[kind] =
              S::Mul(stepped[kind], S::LoadInt8(steps + span * kLayout.span_bytes + kind * kLanes));
        }
      }
      ANELM_UNROLL for (int row = 0; row < kRows; ++row) {
        const ActivationBlock& input = place.Input(row);
        Floats& total = totals.sums[row][panel];
        total =
            S::Fma(S::ToFloats(sums[row][panel]), S::Mul(stepped[0], S::Splat(input.scale)), total);
        if constexpr (kLayout.has_offsets) {
          total = S::Fma(stepped[1], S::Splat(input.value_sums[SumIndex(span)]), total);
        }
      }
    }
  }
};

template <typename S, int kFormat>
void MultiplyNarrow(const NarrowProduct& product) {
  ForTiles<S::kNarrowRows, S::kNarrowVectors, /*kLeastPanels=*/2>(
      product.rows, product.panels, [&](auto rows, auto panels, int row, int panel) {
        NarrowTile<S, kFormat, decltype(rows)::value, decltype(panels)::value>::Run(product, row,
                                                                                    panel);
      });
}

}  // namespace anelmd::cpu::simd
