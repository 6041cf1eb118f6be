#include "daemon/backend/ane/compiler/chip.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace anelmd::ane {

Chip ChipFromBrand(std::string_view brand) {
  constexpr std::string_view kPrefix = "Apple M";
  if (!brand.starts_with(kPrefix)) return Chip::kM1;
  int generation = 1;
  std::from_chars(brand.data() + kPrefix.size(), brand.data() + brand.size(), generation);
  return static_cast<Chip>(std::clamp(generation, 1, 4) - 1);
}

std::string_view ChipName(Chip chip) {
  constexpr std::array<std::string_view, 4> kNames = {"M1", "M2", "M3", "M4"};
  return kNames[static_cast<size_t>(chip)];
}

std::string_view FormatName(WeightFormat format) {
  constexpr std::array<std::string_view, 3> kNames = {"fp16", "int8", "int4"};
  return kNames[static_cast<size_t>(format)];
}

int MaxExtent(Chip chip) { return chip == Chip::kM4 ? 65536 : 16384; }

bool Streams(Chip chip, WeightFormat format) {
  return format != WeightFormat::kInt8 || chip != Chip::kM1;
}

WeightFormat AutoFormat(Chip chip) {
  return Streams(chip, WeightFormat::kInt8) ? WeightFormat::kInt8 : WeightFormat::kFp16;
}

}  // namespace anelmd::ane
