#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "daemon/base/half.h"
#include "daemon/model/weights.h"

namespace anelmd {
namespace {

static_assert(std::endian::native == std::endian::little, "model files are little-endian");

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

absl::Status NotFinite(const Tensor& tensor) {
  return Error(Reason::kModelCorrupt,
               "the tensor {} holds a NaN or an infinity; download the model again, or use a "
               "checkpoint from before its training or conversion overflowed",
               tensor.name);
}

int64_t BytesOf(ElementType type, int64_t values) {
  return values / TraitsOf(type).unit_values * TraitsOf(type).unit_bytes;
}

// These read in the file's own order, from the value `first` on.

absl::Status ReadStored(const Tensor& tensor, int64_t first, std::span<QuantBlock> out) {
  std::vector<std::byte> units(BytesOf(tensor.type, std::ssize(out) * QuantBlock::kValues));
  RETURN_IF_ERROR(tensor.source->ReadAt(tensor.offset + BytesOf(tensor.type, first), units));
  return DecodeBlocks(tensor.type, units.data(), out) ? absl::OkStatus() : NotFinite(tensor);
}

absl::Status ReadChunk(const Tensor& tensor, int64_t first, std::span<float> out) {
  if (IsQuantized(tensor.type)) {
    std::vector<QuantBlock> blocks(out.size() / QuantBlock::kValues);
    RETURN_IF_ERROR(ReadStored(tensor, first, blocks));
    WidenBlocks(blocks, out.data());
    return absl::OkStatus();
  }
  const int64_t position = tensor.offset + BytesOf(tensor.type, first);
  bool finite = false;
  if (tensor.type == ElementType::kF32) {
    RETURN_IF_ERROR(tensor.source->ReadAt(position, std::as_writable_bytes(out)));
    finite = AllFinite(out);
  } else {
    std::array<uint16_t, kChunkValues> buffer;
    const std::span<uint16_t> narrow(buffer.data(), out.size());
    RETURN_IF_ERROR(tensor.source->ReadAt(position, std::as_writable_bytes(narrow)));
    finite = tensor.type == ElementType::kF16 ? Widen<FiniteHalfToFloat, 0x7C00>(narrow, out)
                                              : Widen<Bf16ToFloat, 0x7F80>(narrow, out);
  }
  return finite ? absl::OkStatus() : NotFinite(tensor);
}

absl::Status ReadStored(const Tensor& tensor, int64_t first, std::span<float> out) {
  for (size_t done = 0; done < out.size(); done += kChunkValues) {
    RETURN_IF_ERROR(ReadChunk(tensor, first + static_cast<int64_t>(done),
                              out.subspan(done, std::min(out.size() - done, kChunkValues))));
  }
  return absl::OkStatus();
}

// Where a file in the order of pairs has what we call `index`.
int PairedIndex(int index, int head) {
  const int within = index % head;
  return index - within + (within < head / 2 ? 2 * within : 2 * within - head + 1);
}

template <typename Item>
absl::Status ReadMatrix(const Tensor& tensor, int first_row, size_t row_items,
                        std::span<Item> out) {
  ANELM_CHECK(first_row >= 0 && row_items > 0 && out.size() % row_items == 0);
  const auto rows = static_cast<int64_t>(out.size() / row_items);
  ANELM_CHECK(first_row + rows <= tensor.rows);
  if (tensor.paired_head == 0) return ReadStored(tensor, int64_t{first_row} * tensor.columns, out);
  for (int row = 0; row < rows; ++row) {
    const int64_t stored_row = PairedIndex(first_row + row, tensor.paired_head);
    RETURN_IF_ERROR(
        ReadStored(tensor, stored_row * tensor.columns, out.subspan(row * row_items, row_items)));
  }
  return absl::OkStatus();
}

}  // namespace

int64_t Tensor::bytes() const { return BytesOf(type, int64_t{rows} * columns); }

absl::Status Tensor::ReadRows(int first_row, std::span<float> out) const {
  if (paired_head == 0 || rows > 1) return ReadMatrix(*this, first_row, columns, out);
  ANELM_CHECK(first_row == 0 && std::ssize(out) == columns);
  std::vector<float> stored(columns);
  RETURN_IF_ERROR(ReadStored(*this, 0, stored));
  for (int i = 0; i < columns; ++i) out[i] = stored[PairedIndex(i, paired_head)];
  return absl::OkStatus();
}

absl::Status Tensor::ReadBlocks(int first_row, std::span<QuantBlock> out) const {
  ANELM_CHECK(IsQuantized(type));
  return ReadMatrix(*this, first_row, columns / QuantBlock::kValues, out);
}

}  // namespace anelmd
