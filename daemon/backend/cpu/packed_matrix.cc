#include "daemon/backend/cpu/packed_matrix.h"

#include <algorithm>

#include "daemon/backend/cpu/kernels/panel_block.h"
#include "daemon/base/half.h"

namespace anelmd::cpu {

PackedMatrix::PackedMatrix(WeightFormat format, int rows, int columns)
    : format_(format), panels_(RoundUp(rows, 2 * kLanes) / kLanes), columns_(columns) {
  if (const QuantLayout* layout = QuantLayoutOf(format)) {
    panel_bytes_ = static_cast<size_t>(blocks() / layout->run_blocks) * layout->run_bytes;
  } else {
    panel_bytes_ = sizeof(uint16_t) * kLanes * columns;
  }
}

void PackedMatrix::UnpackRow(int row, float* out) const {
  const int lane = row % kLanes;
  const QuantLayout* layout = QuantLayoutOf(format_);
  if (layout == nullptr) {
    for (int column = 0; column < columns_; ++column) {
      const uint16_t bits = Panel<uint16_t>(row / kLanes)[column * kLanes + lane];
      out[column] = format_ == WeightFormat::kF16 ? HalfToFloat(bits) : Bf16ToFloat(bits);
    }
    return;
  }
  for (int first = 0; first < columns_; first += layout->span) {
    const PanelBlock block(*layout, Panel<uint8_t>(row / kLanes), first / kBlock, lane);
    const float scale = block.Scale(first % kBlock / layout->span);
    const float offset = block.Offset(first % kBlock / layout->span);
    for (int column = first; column < std::min(columns_, first + layout->span); ++column) {
      out[column] = scale * static_cast<float>(block.Quant(column % kBlock)) + offset;
    }
  }
}

void PackedMatrix::Multiply(const Kernels& kernels, const Activations& input, int rows,
                            int first_panel, int panels, float* output,
                            size_t output_stride) const {
  if (IsQuantized(format_)) {
    kernels.multiply_quantized[static_cast<int>(format_)](
        {input.blocks(), input.block_stride(), rows, blocks(), Panel<uint8_t>(first_panel), panels,
         output, output_stride});
    return;
  }
  const auto multiply =
      format_ == WeightFormat::kF16 ? kernels.multiply_f16 : kernels.multiply_bf16;
  multiply({input.floats().Row(0), input.floats().stride(), rows, columns_,
            Panel<uint16_t>(first_panel), panels, output, output_stride});
}

}  // namespace anelmd::cpu
