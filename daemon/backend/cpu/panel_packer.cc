#include "daemon/backend/cpu/panel_packer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "daemon/backend/cpu/int4.h"
#include "daemon/base/half.h"

namespace anelmd::cpu {
namespace {

static_assert(kBlock == QuantBlock::kValues);

// Empty if a value is too large.
std::optional<QuantBlock> QuantizeInt8(const Kernels& kernels, const float* values) {
  ActivationBlock quantized;
  kernels.quantize(values, 1, &quantized);
  if (quantized.scale > kMaxHalf) return std::nullopt;
  QuantBlock block;
  block.scale = FloatToHalf(quantized.scale);
  std::ranges::copy(quantized.quants, block.quants.begin());
  return block;
}

bool PackF16(const Kernels& kernels, const FloatRows& rows, uint16_t* panel) {
  int too_large = 0;
  for (int column = 0; column < rows.columns(); ++column) {
    float lanes[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = rows.Row(lane)[column];
    for (const float value : lanes) too_large |= static_cast<int>(std::abs(value) > kMaxHalf);
    kernels.to_half(lanes, kLanes, panel + column * kLanes);
  }
  return too_large == 0;
}

// Only a bf16 file is held as bf16, so dropping the low bits loses nothing.
void PackBf16(const FloatRows& rows, uint16_t* panel) {
  for (int column = 0; column < rows.columns(); ++column) {
    for (int lane = 0; lane < kLanes; ++lane) {
      panel[column * kLanes + lane] = std::bit_cast<uint32_t>(rows.Row(lane)[column]) >> 16;
    }
  }
}

void PutBlock(const QuantLayout& layout, const QuantBlock& block, int index, int lane,
              std::byte* panel) {
  std::byte* run = panel + static_cast<size_t>(index / layout.run_blocks) * layout.run_bytes;
  std::memcpy(run + 2 * lane, &block.scale, 2);
  if (layout.has_offsets) std::memcpy(run + 2 * (kLanes + lane), &block.offset, 2);

  std::array<uint8_t, kBlock> quants{};
  const uint8_t flip = layout.bits == 8 ? kByteFlip : 0;
  for (int i = 0; i < kBlock; ++i) quants[i] = (block.quants[i] + layout.zero) ^ flip;
  const auto groups = std::bit_cast<std::array<uint32_t, kGroups>>(quants);
  std::array<uint32_t, kGroups> planes = groups;
  if (layout.bits < 8) {
    planes.fill(0);
    for (int group = 0; group < kGroups; ++group) {
      for (const Piece& piece : kPieces[layout.bits - 4][group]) {
        planes[piece.plane] |= (groups[group] & piece.mask * 0x01010101U) << piece.shift;
      }
    }
  }
  std::byte* out = run + layout.head_bytes + index % layout.run_blocks * layout.block_bytes;
  for (int plane = 0; plane < layout.bits; ++plane) {
    std::memcpy(out + plane * kPlaneBytes + 4 * lane, &planes[plane], 4);
  }
  for (int span = 0; layout.has_steps && span < layout.spans; ++span) {
    std::byte* steps = out + layout.steps_start + span * layout.span_bytes;
    steps[lane] = static_cast<std::byte>(block.scale_steps[span]);
    if (layout.has_offsets) steps[kLanes + lane] = static_cast<std::byte>(block.offset_steps[span]);
  }
}

// Q3_K's quants, from -4 to 3, are raised by 4, and an offset takes that away again.
void MakeUnsigned(QuantBlock& block) {
  for (int8_t& quant : block.quants) quant = static_cast<int8_t>(quant + 4);
  block.offset = block.scale ^ 0x8000U;
  for (size_t half = 0; half < block.scale_steps.size(); ++half) {
    block.offset_steps[half] = static_cast<int8_t>(4 * block.scale_steps[half]);
  }
}

}  // namespace

WeightFormat FormatFor(ElementType type) {
  switch (type) {
    case ElementType::kF32:
    case ElementType::kF16:
      return WeightFormat::kF16;
    case ElementType::kBf16:
      return WeightFormat::kBf16;
    case ElementType::kQ8_0:
      return WeightFormat::kInt8;
    case ElementType::kQ4_0:
      return WeightFormat::kQ4_0;
    case ElementType::kQ5_0:
      return WeightFormat::kQ5_0;
    case ElementType::kQ4_1:
    case ElementType::kQ5_1:
      return WeightFormat::kQ5_1;
    case ElementType::kQ2K:
    case ElementType::kQ3K:
      return WeightFormat::kQ2K;
    case ElementType::kQ4K:
      return WeightFormat::kQ4K;
    case ElementType::kQ5K:
      return WeightFormat::kQ5K;
    case ElementType::kQ6K:
      break;
  }
  return WeightFormat::kQ6K;
}

PanelPacker::PanelPacker(const Kernels& kernels, const Tensor& tensor, WeightFormat format)
    : kernels_(kernels),
      tensor_(tensor),
      format_(format),
      row_blocks_(CeilDiv(tensor.columns, kBlock)),
      dense_(static_cast<size_t>(kLanes) * tensor.columns),
      rows_(kLanes, tensor.columns),
      blocks_(static_cast<size_t>(kLanes) * row_blocks_) {}

absl::Status PanelPacker::Pack(int panel, std::byte* out) {
  const int rows = std::min(kLanes, tensor_.rows - panel * kLanes);
  if (rows <= 0) return absl::OkStatus();
  if (IsQuantized(tensor_.type)) {
    RETURN_IF_ERROR(
        tensor_.ReadBlocks(panel * kLanes, std::span(blocks_).first(rows * row_blocks_)));
    PackBlocks(rows, out);
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(ReadFloats(panel * kLanes, rows));
  if (PackFloats(rows, out)) return absl::OkStatus();
  return Error(Reason::kModelCorrupt,
               "tensor {} holds a value too large for 16 bits, which no trained model has; get "
               "the model again",
               tensor_.name);
}

absl::Status PanelPacker::ReadFloats(int first_row, int rows) {
  const size_t columns = tensor_.columns;
  std::ranges::fill(std::span(dense_).subspan(rows * columns), 0.0F);
  RETURN_IF_ERROR(tensor_.ReadRows(first_row, std::span(dense_).first(rows * columns)));
  for (int row = 0; row < kLanes; ++row) {
    std::copy_n(&dense_[row * columns], columns, rows_.Row(row));
  }
  return absl::OkStatus();
}

bool PanelPacker::PackFloats(int rows, std::byte* out) {
  if (format_ == WeightFormat::kF16) {
    return PackF16(kernels_, rows_, reinterpret_cast<uint16_t*>(out));
  }
  if (format_ == WeightFormat::kBf16) {
    PackBf16(rows_, reinterpret_cast<uint16_t*>(out));
    return true;
  }
  for (int row = 0; row < rows; ++row) {
    for (int index = 0; index < row_blocks_; ++index) {
      const float* values = rows_.Row(row) + index * kBlock;
      const std::optional<QuantBlock> block =
          format_ == WeightFormat::kInt8 ? QuantizeInt8(kernels_, values) : QuantizeInt4(values);
      if (!block) return false;
      blocks_[row * row_blocks_ + index] = *block;
    }
  }
  PackBlocks(rows, out);
  return true;
}

void PanelPacker::PackBlocks(int rows, std::byte* out) {
  const QuantLayout& layout = *QuantLayoutOf(format_);
  for (int index = 0; index < row_blocks_; ++index) {
    for (int lane = 0; lane < rows; ++lane) {
      QuantBlock& block = blocks_[lane * row_blocks_ + index];
      if (tensor_.type == ElementType::kQ3K) MakeUnsigned(block);
      PutBlock(layout, block, index, lane, out);
    }
  }
}

}  // namespace anelmd::cpu
