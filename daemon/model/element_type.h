#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace anelmd {

// How a file stores a tensor. The quantised types are GGUF's.
enum class ElementType : uint8_t {
  kF32,
  kF16,
  kBf16,
  kQ8_0,
  kQ4_0,
  kQ4_1,
  kQ5_0,
  kQ5_1,
  kQ2K,
  kQ3K,
  kQ4K,
  kQ5K,
  kQ6K,
};

// A row is a whole number of units.
struct ElementTraits {
  std::string_view name;  // as GGUF has it
  int unit_values;
  int unit_bytes;
};

const ElementTraits& TraitsOf(ElementType type);

constexpr bool IsQuantized(ElementType type) { return type >= ElementType::kQ8_0; }

// 32 values of any quantised type, with nothing rounded. Value i, in half h = i / 16, is
//   scale * scale_steps[h] * quants[i] + offset * offset_steps[h].
// The K types share a scale and an offset among eight blocks. In the others, every step is 1.
struct QuantBlock {
  static constexpr int kValues = 32;

  std::array<int8_t, kValues> quants{};
  uint16_t scale = 0;  // fp16, as is the offset
  uint16_t offset = 0;
  std::array<int8_t, 2> scale_steps = {1, 1};
  std::array<int8_t, 2> offset_steps = {1, 1};
};

// Fills `out` from as many whole units of a quantised type. False if a scale or an offset is not
// finite.
[[nodiscard]] bool DecodeBlocks(ElementType type, const std::byte* units,
                                std::span<QuantBlock> out);

// Writes 32 floats for each block.
void WidenBlocks(std::span<const QuantBlock> blocks, float* out);

}  // namespace anelmd
