#include "daemon/backend/ane/compiler/matrix.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "daemon/backend/ane/compiler/fp16.h"
#include "daemon/base/half.h"
#include "daemon/base/units.h"

namespace anelmd::ane {
namespace {

// The gates, as the error's root mean square over the weights'. Bell-shaped rows give about 0.01
// in int8 and 0.1 in four bits; far more means that outliers have taken the range.
constexpr double kMaxInt8Error = 0.03;
constexpr double kMaxInt4Error = 0.14;
// The mean hides an error in one large weight. That matters most where the residual is written,
// since a few such weights make its huge channels.
constexpr double kMaxInt4WorstError = 4;
constexpr double kMaxInt4WorstResidualError = 2.5;

constexpr int kBatchValues = 1 << 18;

// Calls visit(first row, values) for `rows` rows from `first_row` on, some at a time.
template <typename Visit>
absl::Status ForEachBatch(const Tensor& tensor, int first_row, int rows, const Visit& visit) {
  const int batch = std::max(1, kBatchValues / tensor.columns);
  std::vector<float> values;
  for (int done = 0; done < rows; done += batch) {
    values.resize(static_cast<size_t>(std::min(batch, rows - done)) * tensor.columns);
    RETURN_IF_ERROR(tensor.ReadRows(first_row + done, values));
    RETURN_IF_ERROR(visit(first_row + done, std::span<float>(values)));
  }
  return absl::OkStatus();
}

template <typename Visit>
void ForEachRow(int first_row, int columns, std::span<float> values, const Visit& visit) {
  for (size_t at = 0; at < values.size(); at += columns) {
    visit(first_row++, values.subspan(at, columns));
  }
}

// Adding 1.5 * 2^23 leaves a float no bits for a fraction.
float Int8Code(float value, float scale) { return (value / scale + 0x1.8p23F) - 0x1.8p23F; }

struct ErrorMeter {
  void Add(std::span<const float> exact, std::span<const float> rounded) {
    float row_signal = 0;
    float row_noise = 0;
    for (size_t i = 0; i < exact.size(); ++i) {
      const float square = (exact[i] - rounded[i]) * (exact[i] - rounded[i]);
      row_signal += exact[i] * exact[i];
      row_noise += square;
      worst_square = std::max(worst_square, square);
    }
    signal += row_signal;
    noise += row_noise;
    count += std::ssize(exact);
  }
  [[nodiscard]] bool MeanWithin(double bound) const {
    return std::isfinite(noise) && noise <= bound * bound * signal;
  }
  [[nodiscard]] bool WorstWithin(double bound) const {
    return double{worst_square} * static_cast<double>(count) <= bound * bound * signal;
  }

  double signal = 0;
  double noise = 0;
  float worst_square = 0;
  int64_t count = 0;
};

class EffectiveSource final : public ByteSource {
 public:
  explicit EffectiveSource(std::shared_ptr<const Matrix> matrix)
      : matrix_(std::move(matrix)), row_bytes_(int64_t{matrix_->columns()} * 4) {}

  [[nodiscard]] int64_t size() const override { return matrix_->rows() * row_bytes_; }

  absl::Status ReadAt(int64_t offset, std::span<std::byte> out) const override {
    ANELM_CHECK(offset >= 0 && offset + std::ssize(out) <= size());
    if (out.empty()) return absl::OkStatus();
    const int64_t first = offset / row_bytes_;
    const int64_t rows = CeilDiv<int64_t>(offset + std::ssize(out), row_bytes_) - first;
    std::vector<float> values(rows * matrix_->columns());
    RETURN_IF_ERROR(matrix_->ReadRows(static_cast<int>(first), values));
    std::memcpy(out.data(), std::as_bytes(std::span(values)).data() + offset % row_bytes_,
                out.size());
    return absl::OkStatus();
  }

 private:
  std::shared_ptr<const Matrix> matrix_;
  int64_t row_bytes_;
};

}  // namespace

Matrix::Matrix(Tensor source, float output_scale)
    : source_(std::move(source)), output_scale_(output_scale) {
  digest_.Add(std::bit_cast<uint32_t>(output_scale));
}

absl::StatusOr<std::shared_ptr<const Matrix>> Matrix::Fit(const Tensor& source, WeightFormat format,
                                                          bool feeds_residual, float output_scale,
                                                          const Cancellation& cancellation) {
  RETURN_IF_ERROR(cancellation.Check());
  if (format == WeightFormat::kInt4 && source.columns % 2 == 0) {
    auto matrix = std::make_shared<Matrix>(source, output_scale);
    ASSIGN_OR_RETURN(const bool passed, matrix->TryInt4(feeds_residual ? kMaxInt4WorstResidualError
                                                                       : kMaxInt4WorstError));
    if (passed) return matrix;
  }
  if (format != WeightFormat::kFp16) {
    auto matrix = std::make_shared<Matrix>(source, output_scale);
    ASSIGN_OR_RETURN(const bool passed, matrix->TryInt8(cancellation));
    if (passed) return matrix;
  }
  auto matrix = std::make_shared<Matrix>(source, output_scale);
  RETURN_IF_ERROR(matrix->CheckFp16(cancellation));
  return matrix;
}

std::shared_ptr<const Matrix> Matrix::Assume(const Tensor& source, WeightFormat format) {
  auto matrix = std::make_shared<Matrix>(source, 1.0F);
  const bool odd = source.columns % 2 != 0;
  matrix->format_ = format == WeightFormat::kInt4 && odd ? WeightFormat::kInt8 : format;
  matrix->int8_scales_.resize(source.rows);
  matrix->four_bit_.row_scales.resize(source.rows);
  matrix->four_bit_.column_scales.resize(source.columns);
  return matrix;
}

std::span<const float> Matrix::row_scales() const {
  return format_ == WeightFormat::kInt4 ? four_bit_.row_scales : int8_scales_;
}

absl::StatusOr<bool> Matrix::TryInt4(double max_worst_error) {
  format_ = WeightFormat::kInt4;
  std::vector<float> values(static_cast<size_t>(rows()) * columns());
  RETURN_IF_ERROR(source_.ReadRows(0, values));
  digest_.Add(values);
  four_bit_ = FitFourBit(values, columns());

  ErrorMeter meter;
  std::vector<float> rounded;
  ForEachRow(0, columns(), values, [&](int row, std::span<const float> exact) {
    rounded.assign(exact.begin(), exact.end());
    RoundRow(row, rounded);
    meter.Add(exact, rounded);
  });
  return meter.MeanWithin(kMaxInt4Error) && meter.WorstWithin(max_worst_error);
}

absl::StatusOr<bool> Matrix::TryInt8(const Cancellation& cancellation) {
  format_ = WeightFormat::kInt8;
  ErrorMeter meter;
  std::vector<float> rounded;
  const auto fit_row = [&](int row, std::span<const float> exact) {
    // Rounding the scale moves the largest code by less than a half, so it stays 127.
    int8_scales_.push_back(RoundToHalf(std::max(LargestMagnitude(exact) / 127, kMinNormalHalf)));
    rounded.assign(exact.begin(), exact.end());
    RoundRow(row, rounded);
    meter.Add(exact, rounded);
  };
  RETURN_IF_ERROR(ForEachBatch(source_, 0, rows(), [&](int first_row, std::span<float> values) {
    digest_.Add(values);
    ForEachRow(first_row, columns(), values, fit_row);
    return cancellation.Check();
  }));
  return meter.MeanWithin(kMaxInt8Error);
}

absl::Status Matrix::CheckFp16(const Cancellation& cancellation) {
  return ForEachBatch(source_, 0, rows(), [&](int /*first_row*/, std::span<float> values) {
    digest_.Add(values);
    RETURN_IF_ERROR(CheckFitsFp16(source_.name, LargestMagnitude(values)));
    return cancellation.Check();
  });
}

void Matrix::RoundRow(int row, std::span<float> values) const {
  if (format_ == WeightFormat::kInt4) {
    four_bit_.Round(row, values);
  } else if (format_ == WeightFormat::kInt8) {
    const float scale = int8_scales_[row];
    for (float& value : values) value = RoundToHalf(Int8Code(value, scale) * scale);
  } else {
    for (float& value : values) value = RoundToHalf(value * output_scale_) / output_scale_;
  }
}

void Matrix::EncodeRow(int row, int first_column, std::span<const float> values, char* out) const {
  if (format_ == WeightFormat::kInt4) {
    four_bit_.Pack(row, first_column, values, out);
  } else if (format_ == WeightFormat::kInt8) {
    const float scale = int8_scales_[row];
    for (const float value : values)
      *out++ = static_cast<char>(static_cast<int>(Int8Code(value, scale)));
  } else {
    for (size_t i = 0; i < values.size(); ++i) {
      const uint16_t half = FloatToHalf(values[i] * output_scale_);
      std::memcpy(out + 2 * i, &half, sizeof(half));
    }
  }
}

absl::Status Matrix::Encode(Block block,
                            const std::function<absl::Status(std::string_view)>& write) const {
  const int64_t row_bytes = EncodedBytes(format_, block.columns);
  std::string bytes;
  return ForEachBatch(source_, block.first_row, block.rows, [&](int first, std::span<float> batch) {
    bytes.resize(batch.size() / columns() * row_bytes);
    ForEachRow(first, columns(), batch, [&](int row, std::span<const float> values) {
      EncodeRow(row, block.first_column, values.subspan(block.first_column, block.columns),
                &bytes[(row - first) * row_bytes]);
    });
    return write(bytes);
  });
}

absl::Status Matrix::ReadRows(int first_row, std::span<float> out) const {
  RETURN_IF_ERROR(source_.ReadRows(first_row, out));
  ForEachRow(first_row, columns(), out,
             [&](int row, std::span<float> values) { RoundRow(row, values); });
  return absl::OkStatus();
}

Tensor EffectiveTensor(std::shared_ptr<const Matrix> matrix) {
  Tensor tensor{matrix->source().name, ElementType::kF32, matrix->rows(), matrix->columns()};
  tensor.source = std::make_shared<EffectiveSource>(std::move(matrix));
  return tensor;
}

}  // namespace anelmd::ane
