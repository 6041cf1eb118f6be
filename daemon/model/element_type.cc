#include "daemon/model/element_type.h"

#include "daemon/base/half.h"

namespace anelmd {
namespace {

constexpr std::array<ElementTraits, 13> kTraits = {{
    {"F32", 1, 4},
    {"F16", 1, 2},
    {"BF16", 1, 2},
    {"Q8_0", 32, 34},
    {"Q4_0", 32, 18},
    {"Q4_1", 32, 20},
    {"Q5_0", 32, 22},
    {"Q5_1", 32, 24},
    {"Q2_K", 256, 84},
    {"Q3_K", 256, 110},
    {"Q4_K", 256, 144},
    {"Q5_K", 256, 176},
    {"Q6_K", 256, 210},
}};

constexpr int kValues = QuantBlock::kValues;
constexpr uint16_t kSign = 0x8000;

uint16_t Half(const uint8_t* bytes) { return bytes[0] | bytes[1] << 8; }

int Field(uint8_t byte, int shift, int bits) { return byte >> shift & ((1 << bits) - 1); }

// Each function below gives block `index` of one unit.

// scale, 32 signed bytes
QuantBlock DecodeQ8(const uint8_t* unit, int /*index*/) {
  QuantBlock block{.scale = Half(unit)};
  for (int i = 0; i < kValues; ++i) block.quants[i] = static_cast<int8_t>(unit[2 + i]);
  return block;
}

// scale, perhaps an offset, perhaps 32 fifth bits, then 16 bytes whose low halves come first
template <int kBits, bool kHasOffset>
QuantBlock DecodeSimple(const uint8_t* unit, int /*index*/) {
  constexpr int kZero = kHasOffset ? 0 : 1 << (kBits - 1);
  const uint8_t* fifths = unit + (kHasOffset ? 4 : 2);
  const uint8_t* nibbles = fifths + (kBits == 5 ? 4 : 0);
  QuantBlock block{.scale = Half(unit), .offset = kHasOffset ? Half(unit + 2) : uint16_t{0}};
  for (int i = 0; i < kValues / 2; ++i) {
    block.quants[i] = static_cast<int8_t>(Field(nibbles[i], 0, 4) - kZero);
    block.quants[kValues / 2 + i] = static_cast<int8_t>(Field(nibbles[i], 4, 4) - kZero);
  }
  for (int i = 0; kBits == 5 && i < kValues; ++i) {
    block.quants[i] = static_cast<int8_t>(block.quants[i] + 16 * Field(fifths[i / 8], i % 8, 1));
  }
  return block;
}

// 16 bytes of a scale step and an offset step each, 64 of two-bit fields, scale, minus the offset
QuantBlock DecodeQ2K(const uint8_t* unit, int index) {
  QuantBlock block{.scale = Half(unit + 80),
                   .offset = static_cast<uint16_t>(Half(unit + 82) ^ kSign)};
  for (int half = 0; half < 2; ++half) {
    block.scale_steps[half] = static_cast<int8_t>(Field(unit[2 * index + half], 0, 4));
    block.offset_steps[half] = static_cast<int8_t>(Field(unit[2 * index + half], 4, 4));
  }
  const uint8_t* low = unit + 16 + index / 4 * kValues;
  for (int i = 0; i < kValues; ++i) {
    block.quants[i] = static_cast<int8_t>(Field(low[i], index % 4 * 2, 2));
  }
  return block;
}

// 32 bytes of third bits, 64 of two-bit fields, 16 six-bit steps in 12 bytes, scale
QuantBlock DecodeQ3K(const uint8_t* unit, int index) {
  QuantBlock block{.scale = Half(unit + 108)};
  for (int half = 0; half < 2; ++half) {
    const int n = 2 * index + half;
    const int step =
        Field(unit[96 + n % 8], n / 8 * 4, 4) + 16 * Field(unit[104 + n % 4], n / 4 * 2, 2);
    block.scale_steps[half] = static_cast<int8_t>(step - 32);
  }
  const uint8_t* low = unit + 32 + index / 4 * kValues;
  for (int i = 0; i < kValues; ++i) {
    block.quants[i] =
        static_cast<int8_t>(Field(low[i], index % 4 * 2, 2) + 4 * Field(unit[i], index, 1) - 4);
  }
  return block;
}

// scale, minus the offset, 16 six-bit steps in 12 bytes, perhaps 32 bytes of fifth bits, nibbles
template <int kBits>
QuantBlock DecodeQ4KOrQ5K(const uint8_t* unit, int index) {
  QuantBlock block{.scale = Half(unit), .offset = static_cast<uint16_t>(Half(unit + 2) ^ kSign)};
  // The last four blocks' steps keep their top bits above those of the first four.
  const auto step = [steps = unit + 4, index](int kind) {
    const uint8_t early = steps[4 * kind + index % 4];
    return static_cast<int8_t>(
        index < 4 ? Field(early, 0, 6) : Field(steps[4 + index], 4 * kind, 4) + 16 * (early >> 6));
  };
  block.scale_steps.fill(step(0));
  block.offset_steps.fill(step(1));
  const uint8_t* nibbles = unit + (kBits == 5 ? 48 : 16) + index / 2 * kValues;
  for (int i = 0; i < kValues; ++i) {
    const int fifth = kBits == 5 ? Field(unit[16 + i], index, 1) : 0;
    block.quants[i] = static_cast<int8_t>(Field(nibbles[i], index % 2 * 4, 4) + 16 * fifth);
  }
  return block;
}

// 128 bytes of nibbles, 64 of two-bit fields, 16 signed steps, scale
QuantBlock DecodeQ6K(const uint8_t* unit, int index) {
  QuantBlock block{.scale = Half(unit + 208)};
  for (int half = 0; half < 2; ++half) {
    block.scale_steps[half] = static_cast<int8_t>(unit[192 + 2 * index + half]);
  }
  const uint8_t* nibbles = unit + (index / 4 * 2 + index % 2) * kValues;
  const uint8_t* high = unit + 128 + index / 4 * kValues;
  for (int i = 0; i < kValues; ++i) {
    block.quants[i] = static_cast<int8_t>(Field(nibbles[i], index % 4 / 2 * 4, 4) +
                                          16 * Field(high[i], index % 4 * 2, 2) - 32);
  }
  return block;
}

template <QuantBlock (*kDecode)(const uint8_t*, int)>
bool DecodeAll(const ElementTraits& traits, const std::byte* units, std::span<QuantBlock> out) {
  constexpr uint16_t kExponent = 0x7C00;
  const auto* unit = reinterpret_cast<const uint8_t*>(units);
  bool finite = true;
  int index = 0;
  for (QuantBlock& block : out) {
    block = kDecode(unit, index);
    finite &= (block.scale & kExponent) != kExponent && (block.offset & kExponent) != kExponent;
    if (++index * kValues == traits.unit_values) {
      index = 0;
      unit += traits.unit_bytes;
    }
  }
  return finite;
}

}  // namespace

const ElementTraits& TraitsOf(ElementType type) { return kTraits[static_cast<size_t>(type)]; }

bool DecodeBlocks(ElementType type, const std::byte* units, std::span<QuantBlock> out) {
  const ElementTraits& traits = TraitsOf(type);
  switch (type) {
    case ElementType::kQ8_0:
      return DecodeAll<DecodeQ8>(traits, units, out);
    case ElementType::kQ4_0:
      return DecodeAll<DecodeSimple<4, false>>(traits, units, out);
    case ElementType::kQ4_1:
      return DecodeAll<DecodeSimple<4, true>>(traits, units, out);
    case ElementType::kQ5_0:
      return DecodeAll<DecodeSimple<5, false>>(traits, units, out);
    case ElementType::kQ5_1:
      return DecodeAll<DecodeSimple<5, true>>(traits, units, out);
    case ElementType::kQ2K:
      return DecodeAll<DecodeQ2K>(traits, units, out);
    case ElementType::kQ3K:
      return DecodeAll<DecodeQ3K>(traits, units, out);
    case ElementType::kQ4K:
      return DecodeAll<DecodeQ4KOrQ5K<4>>(traits, units, out);
    case ElementType::kQ5K:
      return DecodeAll<DecodeQ4KOrQ5K<5>>(traits, units, out);
    case ElementType::kQ6K:
      return DecodeAll<DecodeQ6K>(traits, units, out);
    default:
      return false;
  }
}

void WidenBlocks(std::span<const QuantBlock> blocks, float* out) {
  for (const QuantBlock& block : blocks) {
    for (int half = 0; half < 2; ++half) {
      const float scale = HalfToFloat(block.scale) * block.scale_steps[half];
      const float offset = HalfToFloat(block.offset) * block.offset_steps[half];
      for (int i = 0; i < kValues / 2; ++i) {
        *out++ = scale * block.quants[half * kValues / 2 + i] + offset;
      }
    }
  }
}

}  // namespace anelmd
