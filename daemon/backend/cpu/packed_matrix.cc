#include "daemon/backend/cpu/packed_matrix.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "daemon/base/half.h"

namespace anelmd::cpu {
namespace {

bool PackInt8(const Kernels& kernels, const FloatRows& rows, Int8WeightBlock* panel) {
  for (int block = 0; block < rows.padded_columns() / kBlock; ++block) {
    for (int lane = 0; lane < kLanes; ++lane) {
      ActivationBlock quantized;
      kernels.quantize(rows.Row(lane) + block * kBlock, 1, &quantized);
      if (quantized.scale > kMaxHalf) return false;
      panel[block].scales[lane] = FloatToHalf(quantized.scale);
      for (int group = 0; group < kBlock / 4; ++group) {
        std::memcpy(panel[block].quants[group][lane], quantized.quants + 4 * group, 4);
      }
    }
  }
  return true;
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

}  // namespace

std::string_view WeightFormatName(WeightFormat format) {
  if (format == WeightFormat::kInt8) return "int8";
  return format == WeightFormat::kF16 ? "fp16" : "bf16";
}

bool PackedMatrix::PackPanel(const Kernels& kernels, int panel, const FloatRows& rows) const {
  if (format_ == WeightFormat::kInt8) return PackInt8(kernels, rows, Panel<Int8WeightBlock>(panel));
  if (format_ == WeightFormat::kF16) return PackF16(kernels, rows, Panel<uint16_t>(panel));
  PackBf16(rows, Panel<uint16_t>(panel));
  return true;
}

void PackedMatrix::UnpackRow(int row, float* out) const {
  const int lane = row % kLanes;
  for (int column = 0; column < columns_; ++column) {
    if (format_ == WeightFormat::kInt8) {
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
