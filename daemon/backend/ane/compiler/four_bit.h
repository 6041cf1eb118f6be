#pragma once

#include <array>
#include <span>
#include <vector>

namespace anelmd::ane {

// A matrix as indices into one table of 16 values, times a scale for each row and each column.
// The scales become plain `mul` ops around the matmul, so the table keeps the only form that has
// been run through e5rt. Every number here is exact in fp16.
struct FourBit {
  // Replaces a whole row's weights by the values that stand for them.
  void Round(int row, std::span<float> values) const;

  // Writes two indices to a byte, the earlier in the low half.
  void Pack(int row, int first_column, std::span<const float> values, char* out) const;

  std::array<float, 16> table = {};  // ascending
  std::vector<float> row_scales;
  std::vector<float> column_scales;
  // What a row is divided by to find its indices. Its scale is then fitted to those.
  std::vector<float> row_divisors;
};

// `weights` is row-major.
FourBit FitFourBit(std::span<const float> weights, int columns);

}  // namespace anelmd::ane
