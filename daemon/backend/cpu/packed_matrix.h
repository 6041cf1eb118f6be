#pragma once

#include <cstddef>
#include <cstdint>

#include "daemon/backend/cpu/activations.h"
#include "daemon/backend/cpu/kernels/kernels.h"

namespace anelmd::cpu {

// Null unless the format is a quantised one.
constexpr const QuantLayout* QuantLayoutOf(WeightFormat format) {
  return format < WeightFormat::kF16 ? &kQuantLayouts[static_cast<int>(format)] : nullptr;
}

// Whether it multiplies quantised inputs, or floats.
constexpr bool IsQuantized(WeightFormat format) { return format < WeightFormat::kF16; }

// A weight matrix as the kernels read it: panels of 16 rows, one after another. Rows of zeros make
// up an even number of panels. It does not own its memory.
class PackedMatrix {
 public:
  PackedMatrix() = default;
  // A format with steps needs columns that fill its runs.
  PackedMatrix(WeightFormat format, int rows, int columns);

  [[nodiscard]] WeightFormat format() const { return format_; }
  [[nodiscard]] int panels() const { return panels_; }
  [[nodiscard]] size_t panel_bytes() const { return panel_bytes_; }
  [[nodiscard]] size_t bytes() const { return panels_ * panel_bytes_; }

  // Gives it bytes() of packed weights, which must outlive it.
  void Place(const std::byte* memory) { data_ = memory; }

  void UnpackRow(int row, float* out) const;

  // Writes 16 columns of `output` for each of `panels` panels, and each of `rows` input rows.
  void Multiply(const Kernels& kernels, const Activations& input, int rows, int first_panel,
                int panels, float* output, size_t output_stride) const;

 private:
  [[nodiscard]] int blocks() const { return CeilDiv(columns_, kBlock); }
  template <typename Element>
  [[nodiscard]] const Element* Panel(int panel) const {
    return reinterpret_cast<const Element*>(data_ + panel * panel_bytes_);
  }

  WeightFormat format_ = WeightFormat::kInt8;
  int panels_ = 0;
  int columns_ = 0;
  size_t panel_bytes_ = 0;
  const std::byte* data_ = nullptr;
};

}  // namespace anelmd::cpu
