#include <algorithm>
#include <array>
#include <bit>

#include "daemon/base/half.h"
#include "daemon/model/weights.h"

namespace anelmd {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

// Values to a read: enough to hide the system call, and few enough to stay in the cache.
constexpr size_t kChunkValues = 32768;

// Unlike HalfToFloat(), this has no branch to stop vectorising, and no arithmetic on subnormal
// floats, which is slow on x86. It is wrong for infinity and NaN.
float FiniteHalfToFloat(uint16_t bits) {
  const int32_t magnitude = bits & 0x7FFF;
  const uint32_t normal = (magnitude << 13) + (112 << 23);
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  const uint32_t is_normal = magnitude >= 0x400 ? ~0U : 0U;
  const uint32_t sign = uint32_t{bits & 0x8000U} << 16;
  return std::bit_cast<float>(sign | (normal & is_normal) | (subnormal & ~is_normal));
}

// These return whether every value is finite. Adding one to an exponent of all ones, and to no
// other, carries into the sign's place.
template <float (*kToFloat)(uint16_t), uint16_t kExponent>
bool Widen(std::span<const uint16_t> in, std::span<float> out) {
  constexpr uint16_t kOne = 0x8000 - kExponent;
  uint16_t carries = 0;
  for (size_t i = 0; i < in.size(); ++i) {
    carries |= static_cast<uint16_t>((in[i] & kExponent) + kOne);
    out[i] = kToFloat(in[i]);
  }
  return (carries >> 15) == 0;
}

bool AllFinite(std::span<const float> values) {
  uint32_t carries = 0;
  for (const float value : values) {
    carries |= (std::bit_cast<uint32_t>(value) & 0x7F800000U) + 0x00800000U;
  }
  return (carries >> 31) == 0;
}

}  // namespace

absl::Status Tensor::ReadRows(int first_row, std::span<float> out) const {
  const int64_t first = int64_t{first_row} * columns;
  ANELM_CHECK(first_row >= 0 && columns > 0 && out.size() % columns == 0);
  ANELM_CHECK(first + std::ssize(out) <= int64_t{rows} * columns);

  std::array<uint16_t, kChunkValues> buffer;
  int64_t position = offset + first * ElementBytes(type);
  while (!out.empty()) {
    const std::span<float> chunk = out.first(std::min(out.size(), kChunkValues));
    bool finite = false;
    if (type == ElementType::kF32) {
      RETURN_IF_ERROR(source->ReadAt(position, std::as_writable_bytes(chunk)));
      finite = AllFinite(chunk);
    } else {
      const std::span<uint16_t> narrow(buffer.data(), chunk.size());
      RETURN_IF_ERROR(source->ReadAt(position, std::as_writable_bytes(narrow)));
      finite = type == ElementType::kF16 ? Widen<FiniteHalfToFloat, 0x7C00>(narrow, chunk)
                                         : Widen<Bf16ToFloat, 0x7F80>(narrow, chunk);
    }
    if (!finite) {
      return Error(Reason::kModelCorrupt,
                   "the tensor {} holds a NaN or an infinity; download the model again, or use "
                   "a checkpoint from before its training or conversion overflowed",
                   name);
    }
    position += std::ssize(chunk) * ElementBytes(type);
    out = out.subspan(chunk.size());
  }
  return absl::OkStatus();
}

}  // namespace anelmd
