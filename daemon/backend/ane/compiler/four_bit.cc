#include "daemon/backend/ane/compiler/four_bit.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "daemon/backend/ane/compiler/fp16.h"

namespace anelmd::ane {
namespace {

using Table = std::array<float, 16>;
using Thresholds = std::array<float, 15>;

// Scales stay this close to 1, so that they neither flush an activation nor overflow a sum.
constexpr float kScaleRange = 16;

constexpr size_t kTableSamples = 1 << 14;
constexpr int kTableRounds = 20;

Thresholds Midpoints(const Table& table) {
  Thresholds thresholds;
  for (size_t i = 0; i < thresholds.size(); ++i) thresholds[i] = (table[i] + table[i + 1]) / 2;
  return thresholds;
}

int Nearest(const Thresholds& thresholds, float value) {
  int index = 0;
  for (const float threshold : thresholds) index += value > threshold ? 1 : 0;
  return index;
}

// Of weights in a row, from `first_column` on.
std::vector<int32_t> Indices(const FourBit& code, int row, int first_column,
                             std::span<const float> values) {
  const Thresholds thresholds = Midpoints(code.table);
  const float divisor = code.row_divisors[row];
  const float* columns = &code.column_scales[first_column];
  std::vector<int32_t> indices(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    indices[i] = Nearest(thresholds, values[i] / (columns[i] * divisor));
  }
  return indices;
}

float Median(std::vector<float> values) {
  for (float& value : values) value = std::abs(value);
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle > 0 ? *middle : 1;
}

float FourthPower(float value) { return (value * value) * (value * value); }

// Evens out rows and columns in turn by their 4-norms. Those feel outliers more than the usual
// norm does, so a lone large weight is shared between its row's scale and its column's.
std::vector<float> BalanceColumns(std::span<const float> weights, size_t columns) {
  std::vector<float> scales(columns, 1.0F);
  for (int round = 0; round < 2; ++round) {
    std::vector<float> sums(columns);
    for (size_t at = 0; at < weights.size(); at += columns) {
      const float* row = &weights[at];
      float sum = 0;
      for (size_t i = 0; i < columns; ++i) sum += FourthPower(row[i] / scales[i]);
      if (!std::isnormal(sum)) continue;
      for (size_t i = 0; i < columns; ++i) sums[i] += FourthPower(row[i]) / sum;
    }
    for (size_t i = 0; i < columns; ++i) scales[i] = std::sqrt(std::sqrt(sums[i]));
    const float median = Median(scales);
    for (float& scale : scales) {
      scale = RoundToHalf(std::clamp(scale / median, 1 / kScaleRange, kScaleRange));
    }
  }
  return scales;
}

// The balanced weight of the largest magnitude, with its sign: the table then needs to reach far
// on one side only.
float Extreme(std::span<const float> row, std::span<const float> column_scales) {
  float extreme = 0;
  for (size_t i = 0; i < row.size(); ++i) {
    const float value = row[i] / column_scales[i];
    if (std::abs(value) > std::abs(extreme)) extreme = value;
  }
  return extreme;
}

// Lloyd's algorithm on samples within [-1, 1]. The last level stays at 1, since cutting down a
// row's largest weight can ruin a model.
Table FitTable(std::span<const float> samples) {
  Table table = {-0.85F, -0.65F, -0.51F, -0.39F, -0.29F, -0.21F, -0.12F, -0.04F,
                 0.04F,  0.12F,  0.21F,  0.29F,  0.39F,  0.51F,  0.65F,  1.0F};
  for (int round = 0; round < kTableRounds; ++round) {
    const Thresholds thresholds = Midpoints(table);
    std::array<double, 16> sums = {};
    std::array<int, 16> counts = {};
    for (const float sample : samples) {
      const int index = Nearest(thresholds, sample);
      sums[index] += sample;
      ++counts[index];
    }
    for (size_t i = 0; i + 1 < table.size(); ++i) {
      if (counts[i] > 0) table[i] = static_cast<float>(sums[i] / counts[i]);
    }
  }
  return table;
}

// The scale that leaves a row's product with itself unchanged. Least squares would shrink it, and
// the loss would compound from layer to layer.
float UnbiasedScale(const FourBit& code, int row, std::span<const float> values) {
  const std::vector<int32_t> indices = Indices(code, row, 0, values);
  float exact = 0;
  float coded = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    exact += values[i] * values[i];
    coded += values[i] * code.table[indices[i]] * code.column_scales[i];
  }
  const float scale = RoundToHalf(exact / coded);
  return std::isfinite(scale) && std::abs(scale) >= kMinNormalHalf ? scale : 0;
}

}  // namespace

void FourBit::Round(int row, std::span<float> values) const {
  const std::vector<int32_t> indices = Indices(*this, row, 0, values);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = table[indices[i]] * row_scales[row] * column_scales[i];
  }
}

void FourBit::Pack(int row, int first_column, std::span<const float> values, char* out) const {
  const std::vector<int32_t> indices = Indices(*this, row, first_column, values);
  for (size_t i = 0; i < indices.size(); i += 2) {
    *out++ = static_cast<char>(indices[i] | indices[i + 1] << 4);
  }
}

FourBit FitFourBit(std::span<const float> weights, int columns) {
  const int rows = static_cast<int>(weights.size() / columns);
  const auto row_of = [&](size_t row) { return weights.subspan(row * columns, columns); };
  FourBit code{.column_scales = BalanceColumns(weights, columns)};
  for (int row = 0; row < rows; ++row) {
    const float extreme = Extreme(row_of(row), code.column_scales);
    code.row_divisors.push_back(extreme == 0 ? 1 : extreme);
  }

  std::vector<float> samples;
  const size_t stride = (weights.size() / kTableSamples) | 1;
  for (size_t at = 0; at < weights.size(); at += stride) {
    samples.push_back(weights[at] /
                      (code.column_scales[at % columns] * code.row_divisors[at / columns]));
  }
  code.table = FitTable(samples);

  // The table takes the weights' size, so that the matmul's results have their usual range.
  const float typical = Median(code.row_divisors);
  for (float& divisor : code.row_divisors) divisor /= typical;
  for (float& level : code.table) {
    level = std::abs(level * typical) < kMinNormalHalf ? 0 : RoundToHalf(level * typical);
  }
  for (int row = 0; row < rows; ++row) {
    code.row_scales.push_back(UnbiasedScale(code, row, row_of(row)));
  }
  return code;
}

}  // namespace anelmd::ane
