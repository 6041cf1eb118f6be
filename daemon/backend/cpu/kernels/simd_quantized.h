#pragma once

#include "daemon/backend/cpu/kernels/simd_tiles.h"

// Products with quantised weights. Beside what simd_tiles.h asks of it, `S` has:
//   Weights                  one group of a panel's quants, made by Bits() and Or()
//   kByteRows, kNarrowRows   the most rows in a tile, for quants of 8 bits and of fewer
//   kQuantVectors            a tile has two panels if its rows times two are at most this
//   kSumBias, Scaled()       what a sum starts from, and the sum less that, times a scale
//   kSumsPairs               whether it lacks an instruction for a dot product. If so, it has
//                            Pairs(), BytePairs(), AddPairs() and AddWidened(); else Dot()
namespace anelmd::cpu::simd {

template <typename S, int kFormat>
class QuantKernel {
 public:
  static void Multiply(const QuantProduct& product) {
    const int passes = CeilDivide<S>(product.rows, kMostRows);
    ForStrips<S>(product.panels, passes, [&](const Strip& strip) {
      int pass = 0;
      ForRows<kMostRows>(product.rows, [&](auto rows, int row) {
        const Lookahead<S> ahead(strip, product.depth, kBlockBytes, pass++, passes);
        Pass<decltype(rows)::value>(product, row, strip, ahead);
      });
    });
  }

 private:
  using Floats = typename S::Floats;
  using Ints = typename S::Ints;
  using Weights = typename S::Weights;

  static constexpr QuantLayout kLayout = kQuantLayouts[kFormat];
  static constexpr int kFactors = kLayout.has_offsets ? 2 : 1;  // the scale, and the offset
  static constexpr int kSpanGroups = kLayout.span / 4;
  // The groups whose pairs of products, of up to 2 * 127 * (2^bits - 1), add up within 16 bits.
  static constexpr int kSafeGroups = kLayout.bits == 8 ? 1 : 128 >> kLayout.bits;
  static constexpr int kBatchGroups = kSafeGroups < kSpanGroups ? kSafeGroups : kSpanGroups;

  static constexpr int kBlockBytes = kLayout.run_bytes / kLayout.run_blocks;
  static constexpr int kMostRows = kLayout.bits == 8 ? S::kByteRows : S::kNarrowRows;

  // One block of some panels. Each line that is read fetches the one `ahead` of it.
  struct Block {
    const uint8_t* run;
    const uint8_t* block;
    size_t panel_bytes;
    size_t ahead;

    [[nodiscard]] ANELM_INLINE Weights Quants(int panel, int group) const {
      const uint8_t* planes = block + panel * panel_bytes;
      const auto [plane, shift, mask] = PieceOf(kLayout.bits, group, 0);
      if (shift == 0) Prefetch<S>(planes + plane * kPlaneBytes, ahead);
      Weights quants = S::Bits(planes + plane * kPlaneBytes, shift, mask);
      ANELM_UNROLL for (int i = 1; i < kMostPieces; ++i) {
        const Piece piece = PieceOf(kLayout.bits, group, i);
        if (piece.mask == 0) continue;
        quants =
            S::Or(quants, S::Bits(planes + piece.plane * kPlaneBytes, piece.shift, piece.mask));
      }
      return quants;
    }

    [[nodiscard]] ANELM_INLINE Floats Factor(int panel, int span, int kind) const {
      const auto* halves = reinterpret_cast<const uint16_t*>(run + panel * panel_bytes);
      const Floats factor = S::LoadHalf(halves + kind * kLanes);
      if (span == 0 && kind == 0) Prefetch<S>(halves, ahead);
      if constexpr (!kLayout.has_steps) return factor;
      const uint8_t* steps = block + panel * panel_bytes + kLayout.steps_start;
      if (span == 0 && kind == 0) Prefetch<S>(steps, ahead);
      return S::Mul(factor, S::LoadInt8(steps + span * kLayout.span_bytes + kind * kLanes));
    }
  };

  // One block of a tile's inputs, and the totals that it adds to.
  struct Rows {
    const ActivationBlock* input;
    size_t input_stride;
    float* output;
    size_t output_stride;
    size_t panel_stride;

    [[nodiscard]] ANELM_INLINE float* Output(int row, int panel) const {
      return output + row * output_stride + panel * panel_stride;
    }
    [[nodiscard]] ANELM_INLINE const ActivationBlock& Input(int row) const {
      return input[row * input_stride];
    }
  };

  static constexpr bool kHasZero = kLayout.zero != 0 && !(kLayout.bits == 8 && kByteFlip != 0);
  // A dot product starts from the bias for nothing, but pairs would take one more addition.
  static constexpr bool kBiased = kHasZero || !S::kSumsPairs;

  // Starting from this takes the quants' zero away.
  static ANELM_INLINE Ints Start(const ActivationBlock& input, int span) {
    if constexpr (kHasZero) return S::SplatInt(input.starts[kLayout.first_start + span]);
    return S::SplatInt(kBiased ? S::kSumBias : 0);
  }

  static ANELM_INLINE Floats Scaled(Ints sums, const ActivationBlock& input) {
    return kBiased ? S::Scaled(sums, input) : S::Mul(S::ToFloats(sums), S::Splat(input.scale));
  }

  // The sum of a span's inputs.
  static ANELM_INLINE Floats ValueSum(const ActivationBlock& input, int span) {
    if constexpr (kLayout.spans == 1) return S::Splat(input.value_sum);
    // The starts of the other layout with such spans hold the quants' sums, times a power of two.
    constexpr QuantLayout kHalves = kQuantLayouts[static_cast<int>(WeightFormat::kQ6K)];
    return S::Mul(S::Scaled(S::SplatInt(input.starts[kHalves.first_start + span]), input),
                  S::Splat(-1.0F / kHalves.zero));
  }

  template <int kRows, int kPanels>
  static ANELM_INLINE void SumInPairs(const Block& weights, const Rows& rows, int span,
                                      Ints (&sums)[kRows][kPanels]) {
    Ints pairs[kRows][kPanels];
    ANELM_UNROLL for (int i = 0; i < kSpanGroups; ++i) {
      const int group = span * kSpanGroups + i;
      ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
        const Weights quants = weights.Quants(panel, group);
        ANELM_UNROLL for (int row = 0; row < kRows; ++row) {
          const ActivationBlock& input = rows.Input(row);
          const Ints more = kLayout.bits == 8 ? S::BytePairs(quants, input, group)
                                              : S::Pairs(quants, input, group);
          Ints& batch = pairs[row][panel];
          batch = i % kBatchGroups == 0 ? more : S::AddPairs(batch, more);
          if ((i + 1) % kBatchGroups != 0) continue;
          Ints& sum = sums[row][panel];
          sum = S::AddWidened(i < kBatchGroups ? Start(input, span) : sum, batch);
        }
      }
    }
  }

  template <int kRows, int kPanels>
  static ANELM_INLINE void SumByDots(const Block& weights, const Rows& rows, int span,
                                     Ints (&sums)[kRows][kPanels]) {
    ANELM_UNROLL for (int i = 0; i < kSpanGroups; ++i) {
      const int group = span * kSpanGroups + i;
      ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
        const Weights quants = weights.Quants(panel, group);
        ANELM_UNROLL for (int row = 0; row < kRows; ++row) {
          const ActivationBlock& input = rows.Input(row);
          Ints& sum = sums[row][panel];
          sum = S::Dot(i == 0 ? Start(input, span) : sum, quants, input, group);
        }
      }
    }
  }

  // The totals stay in memory, which leaves the registers to the sums.
  template <int kRows, int kPanels>
  static ANELM_INLINE void AddBlock(const Block& weights, const Rows& rows) {
    ANELM_UNROLL for (int span = 0; span < kLayout.spans; ++span) {
      Ints sums[kRows][kPanels];
      if constexpr (S::kSumsPairs) {
        SumInPairs(weights, rows, span, sums);
      } else {
        SumByDots(weights, rows, span, sums);
      }
      Floats values[kRows][kPanels];
      ANELM_UNROLL for (int row = 0; row < kRows; ++row) {
        ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
          values[row][panel] = Scaled(sums[row][panel], rows.Input(row));
        }
      }
      ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
        const Floats scales = weights.Factor(panel, span, 0);
        const Floats offsets =
            kLayout.has_offsets ? weights.Factor(panel, span, kFactors - 1) : scales;
        ANELM_UNROLL for (int row = 0; row < kRows; ++row) {
          float* place = rows.Output(row, panel);
          Floats total = S::Fma(values[row][panel], scales, S::Load(place));
          if constexpr (kLayout.has_offsets) {
            total = S::Fma(offsets, ValueSum(rows.Input(row), span), total);
          }
          S::Store(place, total);
        }
      }
    }
  }

  // Some rows against the panels of a strip.
  template <int kRows>
  static ANELM_OUTLINE void Pass(const QuantProduct& product, int row, const Strip& strip,
                                 Lookahead<S> ahead) {
    constexpr int kPanels = 2 * kRows <= S::kQuantVectors ? 2 : 1;
    const size_t depth = product.depth;
    const size_t panel_bytes = strip.gap * depth * kBlockBytes;
    const uint8_t* const weights = product.weights + strip.first * depth * kBlockBytes;
    float* const output = product.output + row * product.output_stride + strip.first * kLanes;
    Rows rows = {product.input + row * product.input_stride, product.input_stride, output,
                 product.output_stride, static_cast<size_t>(strip.gap) * kLanes};
    const int panels = strip.panels;
    for (int panel = 0; panel < panels; ++panel) {
      ANELM_UNROLL for (int i = 0; i < kRows; ++i) S::Store(rows.Output(i, panel), S::Splat(0.0F));
    }
    for (size_t index = 0; index < depth; ++index, ++rows.input) {
      const uint8_t* run = weights + index / kLayout.run_blocks * kLayout.run_bytes;
      Block block = {run,
                     run + kLayout.head_bytes + index % kLayout.run_blocks * kLayout.block_bytes,
                     panel_bytes, ahead.Next()};
      ANELM_ROLLED for (int panel = 0; panel < panels; panel += kPanels) {
        rows.output = output + panel * rows.panel_stride;
        // Else the compiler loads all the inputs before this loop, and spills them.
        asm("" : "+r"(rows.input));
        AddBlock<kRows, kPanels>(block, rows);
        block.run += kPanels * panel_bytes;
        block.block += kPanels * panel_bytes;
      }
    }
  }
};

}  // namespace anelmd::cpu::simd
