#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "daemon/backend/cpu/activations.h"
#include "daemon/backend/cpu/kernels/kernels.h"

namespace anelmd::cpu {

enum class WeightFormat : uint8_t { kInt8, kF16, kBf16 };

std::string_view WeightFormatName(WeightFormat format);

// A weight matrix as the kernels read it: panels of 16 rows, one after another. It does not own
// its memory.
class PackedMatrix {
 public:
  PackedMatrix() = default;
  PackedMatrix(WeightFormat format, int panels, int columns)
      : format_(format), panels_(panels), columns_(columns) {}

  [[nodiscard]] int panels() const { return panels_; }
  [[nodiscard]] size_t bytes() const { return panels_ * PanelBytes(); }

  // Gives it bytes() of memory, which must outlive it.
  void Place(std::byte* memory) { data_ = memory; }

  // Packs 16 rows. False if a value is too large for the format.
  [[nodiscard]] bool PackPanel(const Kernels& kernels, int panel, const FloatRows& rows) const;

  void UnpackRow(int row, float* out) const;

  // Writes 16 columns of `output` for each of `panels` panels, and each of `rows` input rows.
  void Multiply(const Kernels& kernels, const Activations& input, int rows, int first_panel,
                int panels, float* output, size_t output_stride) const;

 private:
  [[nodiscard]] int blocks() const { return CeilDiv(columns_, kBlock); }
  [[nodiscard]] size_t PanelBytes() const {
    return format_ == WeightFormat::kInt8 ? blocks() * sizeof(Int8WeightBlock)
                                          : sizeof(uint16_t) * kLanes * columns_;
  }
  template <typename Element>
  [[nodiscard]] Element* Panel(int panel) const {
    return reinterpret_cast<Element*>(data_ + panel * PanelBytes());
  }

  WeightFormat format_ = WeightFormat::kInt8;
  int panels_ = 0;
  int columns_ = 0;
  std::byte* data_ = nullptr;
};

}  // namespace anelmd::cpu
