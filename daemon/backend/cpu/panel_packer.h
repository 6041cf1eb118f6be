#pragma once

#include <cstddef>
#include <vector>

#include "daemon/backend/cpu/packed_matrix.h"
#include "daemon/base/status.h"
#include "daemon/model/weights.h"

namespace anelmd::cpu {

// Raise it whenever a tensor would be packed into other bytes than before, so that the weight
// cache's old files go unused. The bytes are the same for every instruction set.
inline constexpr int kPackingVersion = 1;

// Packs a tensor's panels, with one thread's scratch memory. Its arguments must outlive it.
class PanelPacker {
 public:
  PanelPacker(const Kernels& kernels, const Tensor& tensor, WeightFormat format);

  // `out` is a PackedMatrix's panel_bytes() of zeros.
  absl::Status Pack(int panel, std::byte* out);

 private:
  // False if a value is too large for the format.
  bool PackRows(std::byte* out) const;

  const Kernels& kernels_;
  const Tensor& tensor_;
  WeightFormat format_;
  std::vector<float> dense_;
  FloatRows rows_;
};

}  // namespace anelmd::cpu
