#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "daemon/backend/ane/compiler/chip.h"
#include "daemon/backend/ane/compiler/four_bit.h"
#include "daemon/base/cancel.h"
#include "daemon/base/status.h"
#include "daemon/model/weights.h"

namespace anelmd::ane {

constexpr int64_t EncodedBytes(WeightFormat format, int64_t elements) {
  return (elements * 2) >> static_cast<int>(format);
}

// A quick hash for telling contents apart. It is no defence against a forger.
class Digest {
 public:
  void Add(uint64_t word) { value_ = std::rotl((value_ ^ word) * 0x9E3779B97F4A7C15U, 29); }
  void Add(std::span<const float> values) {
    for (const float value : values) Add(std::bit_cast<uint32_t>(value));
  }
  [[nodiscard]] uint64_t value() const { return value_; }

 private:
  uint64_t value_ = 1;
};

struct Block {
  int first_row = 0;
  int rows = 0;
  int first_column = 0;
  int columns = 0;
};

// How one matrix is stored. It keeps only scales, and encodes rows from the model's file each time
// that they are wanted. The matrix stands for
//   fp16  fp16(w * output_scale) / output_scale
//   int8  fp16(code * row_scales[row])
//   int4  table[index] * row_scales[row] * column_scales[column]
// and the graph yields `output_scale`, a power of two, times its product.
class Matrix {
 public:
  // Takes the first format from `format` towards fp16 whose measured error passes its gate.
  static absl::StatusOr<std::shared_ptr<const Matrix>> Fit(const Tensor& source,
                                                           WeightFormat format, bool feeds_residual,
                                                           float output_scale,
                                                           const Cancellation& cancellation);

  // Has the right sizes, and reads nothing.
  static std::shared_ptr<const Matrix> Assume(const Tensor& source, WeightFormat format);

  Matrix(Tensor source, float output_scale);

  [[nodiscard]] const Tensor& source() const { return source_; }
  [[nodiscard]] int rows() const { return source_.rows; }
  [[nodiscard]] int columns() const { return source_.columns; }
  [[nodiscard]] WeightFormat format() const { return format_; }
  [[nodiscard]] float output_scale() const { return output_scale_; }
  [[nodiscard]] uint64_t digest() const { return digest_.value(); }

  // Each value is exact in fp16.
  [[nodiscard]] std::span<const float> row_scales() const;
  [[nodiscard]] std::span<const float> column_scales() const { return four_bit_.column_scales; }
  [[nodiscard]] std::span<const float> table() const { return four_bit_.table; }

  // Passes the block's bytes to `write`, some rows at a time.
  absl::Status Encode(Block block,
                      const std::function<absl::Status(std::string_view)>& write) const;

  // Like Tensor::ReadRows(), for the values that the matrix stands for.
  absl::Status ReadRows(int first_row, std::span<float> out) const;

 private:
  // Each returns whether the format passed.
  absl::StatusOr<bool> TryInt4(double max_worst_error);
  absl::StatusOr<bool> TryInt8(const Cancellation& cancellation);
  absl::Status CheckFp16(const Cancellation& cancellation);

  void EncodeRow(int row, int first_column, std::span<const float> values, char* out) const;
  void RoundRow(int row, std::span<float> values) const;

  Tensor source_;
  float output_scale_;
  WeightFormat format_ = WeightFormat::kFp16;
  std::vector<float> int8_scales_;
  FourBit four_bit_;
  Digest digest_;
};

// A view of the values that `matrix` stands for.
Tensor EffectiveTensor(std::shared_ptr<const Matrix> matrix);

}  // namespace anelmd::ane
