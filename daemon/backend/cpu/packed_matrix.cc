#include "daemon/backend/cpu/packed_matrix.h"

#include "daemon/backend/cpu/kernels/narrow_block.h"
#include "daemon/base/half.h"

namespace anelmd::cpu {

PackedMatrix::PackedMatrix(WeightFormat format, int rows, int columns)
    : format_(format), panels_(RoundUp(rows, 2 * kLanes) / kLanes), columns_(columns) {
  if (const NarrowLayout* layout = NarrowLayoutOf(format)) {
    panel_bytes_ = static_cast<size_t>(blocks() / layout->run_blocks) * layout->run_bytes;
  } else if (format == WeightFormat::kInt8) {
    panel_bytes_ = blocks() * sizeof(Int8WeightBlock);
  } else {
    panel_bytes_ = sizeof(uint16_t) * kLanes * columns;
  }
}

void PackedMatrix::UnpackRow(int row, float* out) const {
  const int lane = row % kLanes;
  for (int column = 0; column < columns_; ++column) {
    if (const NarrowLayout* layout = NarrowLayoutOf(format_)) {
      const NarrowBlock block(*layout, Panel<uint8_t>(row / kLanes), column / kBlock, lane);
      const int input = column % kBlock;
      const int span = input / layout->span;
      out[column] = block.Scale(span) * static_cast<float>(block.Quant(input)) + block.Offset(span);
    } else if (format_ == WeightFormat::kInt8) {
      const Int8WeightBlock& block = Panel<Int8WeightBlock>(row / kLanes)[column / kBlock];
      const int8_t quant = block.quants[column % kBlock / 4][lane][column % 4];
      out[column] = HalfToFloat(block.scales[lane]) * static_cast<float>(quant);
    } else {
      const uint16_t bits = Panel<uint16_t>(row / kLanes)[column * kLanes + lane];
      out[column] = format_ == WeightFormat::kF16 ? HalfToFloat(bits) : Bf16ToFloat(bits);
    }
  }
}

void PackedMatrix::Multiply(const Kernels& kernels, const Activations& input, int rows,
                            int first_panel, int panels, float* output,
                            size_t output_stride) const {
  if (NarrowLayoutOf(format_) != nullptr) {
    kernels.multiply_narrow[static_cast<int>(format_)](
        {input.blocks(), static_cast<size_t>(blocks()), rows, blocks(), Panel<uint8_t>(first_panel),
         panels, output, output_stride});
    return;
  }
  if (format_ == WeightFormat::kInt8) {
    kernels.multiply_int8({input.blocks(), static_cast<size_t>(blocks()), rows, blocks(),
                           Panel<Int8WeightBlock>(first_panel), panels, output, output_stride});
    return;
  }
  const auto multiply =
      format_ == WeightFormat::kF16 ? kernels.multiply_f16 : kernels.multiply_bf16;
  multiply({input.floats().Row(0), input.floats().stride(), rows, columns_,
            Panel<uint16_t>(first_panel), panels, output, output_stride});
}

}  // namespace anelmd::cpu
