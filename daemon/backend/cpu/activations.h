#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "daemon/backend/cpu/kernels/kernels.h"
#include "daemon/base/units.h"

namespace anelmd::cpu {

// Rows of floats, each zero-padded to whole blocks so that kernels need no tails.
class FloatRows {
 public:
  FloatRows() = default;
  // The odd vector in the stride keeps rows of a power-of-two width out of one cache set.
  FloatRows(int rows, int columns)
      : rows_(rows),
        columns_(columns),
        stride_(RoundUp(columns, kBlock) + kLanes),
        values_(rows * stride_ / kLanes) {}

  [[nodiscard]] float* Row(int row) {
    return reinterpret_cast<float*>(values_.data()) + row * stride_;
  }
  [[nodiscard]] const float* Row(int row) const {
    return reinterpret_cast<const float*>(values_.data()) + row * stride_;
  }
  [[nodiscard]] int rows() const { return rows_; }
  [[nodiscard]] int columns() const { return columns_; }
  [[nodiscard]] size_t stride() const { return stride_; }

 private:
  // Aligned, so that threads which write different panels share no cache line.
  struct alignas(kLanes * sizeof(float)) Vector {
    float lanes[kLanes];
  };

  int rows_ = 0;
  int columns_ = 0;
  size_t stride_ = 0;
  std::vector<Vector> values_;
};

// What a model's matrices multiply. Those of one model may differ.
struct InputForms {
  bool floats = false;
  bool quantized = false;
};

// The input of matrix products, in the forms that their weights want.
class Activations {
 public:
  Activations(const Kernels& kernels, InputForms forms, int rows, int columns)
      : kernels_(kernels),
        forms_(forms),
        blocks_per_row_(CeilDiv(columns, kBlock)),
        floats_(forms.floats ? rows : 0, columns),
        blocks_(forms.quantized ? rows * block_stride() : 0) {}

  // Sets whole blocks of a row. Threads may set different blocks at once.
  void Set(int row, int first_block, const float* values, int blocks) {
    if (forms_.quantized) {
      kernels_.quantize(values, blocks, &blocks_[row * block_stride() + first_block]);
    }
    if (forms_.floats) {
      std::copy_n(values, blocks * kBlock, floats_.Row(row) + first_block * kBlock);
    }
  }
  void SetRow(int row, const float* values) { Set(row, 0, values, blocks_per_row_); }

  [[nodiscard]] const FloatRows& floats() const { return floats_; }
  [[nodiscard]] const ActivationBlock* blocks() const { return blocks_.data(); }
  // Odd, for the same reason as that of FloatRows.
  [[nodiscard]] size_t block_stride() const { return blocks_per_row_ | 1; }

 private:
  const Kernels& kernels_;
  InputForms forms_;
  int blocks_per_row_;
  FloatRows floats_;
  std::vector<ActivationBlock> blocks_;
};

}  // namespace anelmd::cpu
