#pragma once

#include <cstdint>
#include <string_view>

namespace anelmd::ane {

enum class Chip : uint8_t { kM1, kM2, kM3, kM4 };  // kM4 stands for every later chip too

enum class WeightFormat : uint8_t { kFp16, kInt8, kInt4 };

// From sysctl's machdep.cpu.brand_string, such as "Apple M2 Pro". An unknown chip is an M1.
Chip ChipFromBrand(std::string_view brand);

std::string_view ChipName(Chip chip);              // "M1" to "M4"
std::string_view FormatName(WeightFormat format);  // "fp16", "int8" or "int4"

// The longest that any axis of a tensor may be.
int MaxExtent(Chip chip);

// Whether weights stay compressed in the device's memory. Otherwise it expands them to fp16.
bool Streams(Chip chip, WeightFormat format);

// What `auto` means: int8 where it streams, else fp16. Never 4-bit.
WeightFormat AutoFormat(Chip chip);

}  // namespace anelmd::ane
