#pragma once

#include <cstring>

#include "daemon/backend/cpu/kernels/layouts.h"
#include "daemon/base/half.h"

namespace anelmd::cpu {

// Reads one lane of one block of a quantised panel, plainly. Not for the vector kernels' files.
class PanelBlock {
 public:
  PanelBlock(const QuantLayout& layout, const uint8_t* panel, int block, int lane)
      : layout_(layout),
        run_(panel + static_cast<size_t>(block / layout.run_blocks) * layout.run_bytes),
        block_(run_ + layout.head_bytes + block % layout.run_blocks * layout.block_bytes),
        lane_(lane) {}

  // Less the layout's zero.
  [[nodiscard]] int Quant(int input) const {
    int quant = 0;
    for (int i = 0; i < kMostPieces; ++i) {
      const Piece piece = PieceOf(layout_.bits, input / 4, i);
      if (piece.mask == 0) break;
      quant |=
          block_[piece.plane * kPlaneBytes + lane_ * 4 + input % 4] >> piece.shift & piece.mask;
    }
    return (layout_.bits == 8 ? quant ^ kByteFlip : quant) - layout_.zero;
  }

  // Each is times its step, which a float holds exactly.
  [[nodiscard]] float Scale(int span) const { return Factor(0, span); }
  [[nodiscard]] float Offset(int span) const { return layout_.has_offsets ? Factor(1, span) : 0; }

 private:
  [[nodiscard]] float Factor(int kind, int span) const {
    uint16_t half = 0;
    std::memcpy(&half, run_ + (kind * kLanes + lane_) * sizeof half, sizeof half);
    if (!layout_.has_steps) return HalfToFloat(half);
    const uint8_t* steps = block_ + layout_.steps_start + span * layout_.span_bytes;
    return HalfToFloat(half) * static_cast<int8_t>(steps[kind * kLanes + lane_]);
  }

  const QuantLayout& layout_;
  const uint8_t* run_;
  const uint8_t* block_;
  int lane_;
};

}  // namespace anelmd::cpu
