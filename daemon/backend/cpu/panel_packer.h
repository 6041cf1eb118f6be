#pragma once

#include <cstddef>
#include <vector>

#include "daemon/backend/cpu/packed_matrix.h"
#include "daemon/base/status.h"
#include "daemon/model/weights.h"

namespace anelmd::cpu {

// Raise it whenever a tensor would be packed into other bytes than before, so that the weight
// cache's old files go unused.
inline constexpr int kPackingVersion = 2;

// The format that holds a type's values exactly, but for F32, which is rounded to fp16.
WeightFormat FormatFor(ElementType type);

// Packs a tensor's panels, with one thread's scratch memory. Its arguments must outlive it.
class PanelPacker {
 public:
  // `format` is FormatFor() the tensor's type; or, for floats, kInt8 or kQ4_0.
  PanelPacker(const Kernels& kernels, const Tensor& tensor, WeightFormat format);

  // `out` is a PackedMatrix's panel_bytes() of zeros.
  absl::Status Pack(int panel, std::byte* out);

 private:
  absl::Status ReadFloats(int first_row, int rows);
  // False if a value is too large for the format.
  bool PackFloats(int rows, std::byte* out);
  void PackBlocks(int rows, std::byte* out);

  const Kernels& kernels_;
  const Tensor& tensor_;
  WeightFormat format_;
  int row_blocks_;
  std::vector<float> dense_;
  FloatRows rows_;
  std::vector<QuantBlock> blocks_;
};

}  // namespace anelmd::cpu
