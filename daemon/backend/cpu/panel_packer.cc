#include "daemon/backend/cpu/panel_packer.h"

#include <algorithm>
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

PanelPacker::PanelPacker(const Kernels& kernels, const Tensor& tensor, WeightFormat format)
    : kernels_(kernels),
      tensor_(tensor),
      format_(format),
      dense_(static_cast<size_t>(kLanes) * tensor.columns),
      rows_(kLanes, tensor.columns) {}

absl::Status PanelPacker::Pack(int panel, std::byte* out) {
  const int rows = std::min(kLanes, tensor_.rows - panel * kLanes);
  if (rows <= 0) return absl::OkStatus();
  const size_t columns = tensor_.columns;
  std::fill(dense_.begin() + rows * columns, dense_.end(), 0.0F);
  RETURN_IF_ERROR(tensor_.ReadRows(panel * kLanes, std::span(dense_).first(rows * columns)));
  for (int row = 0; row < kLanes; ++row) {
    std::copy_n(&dense_[row * columns], columns, rows_.Row(row));
  }
  if (PackRows(out)) return absl::OkStatus();
  return Error(Reason::kModelCorrupt,
               "tensor {} holds a value too large for 16 bits, which no trained model has; get "
               "the model again",
               tensor_.name);
}

bool PanelPacker::PackRows(std::byte* out) const {
  if (format_ == WeightFormat::kInt8) {
    return PackInt8(kernels_, rows_, reinterpret_cast<Int8WeightBlock*>(out));
  }
  auto* halves = reinterpret_cast<uint16_t*>(out);
  if (format_ == WeightFormat::kF16) return PackF16(kernels_, rows_, halves);
  PackBf16(rows_, halves);
  return true;
}

}  // namespace anelmd::cpu
