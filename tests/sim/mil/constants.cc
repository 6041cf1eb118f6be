#include "tests/sim/mil/constants.h"

#include <algorithm>
#include <cstring>

#include "tests/sim/mil/kernels.h"

namespace sim {
namespace {

// Reads integers of up to 8 bits. Within a byte, earlier elements are in the lower bits.
std::vector<int8_t> LoadIntegers(const Value& value, BlobReader& blobs) {
  if (!value.literal->blob) {
    const std::vector<int> wide(value.literal->numbers.begin(), value.literal->numbers.end());
    return {wide.begin(), wide.end()};
  }
  std::vector<uint8_t> bytes = blobs.Read(value);
  bytes.push_back(0);  // An element may straddle two bytes.
  const size_t bits = FindElementType(value.type.element)->bits;
  std::vector<int8_t> integers(ElementCount(value.type.shape));
  for (size_t i = 0; i < integers.size(); ++i) {
    const int pair = bytes[i * bits / 8] | bytes[i * bits / 8 + 1] << 8;
    integers[i] = static_cast<int8_t>(pair >> (i * bits % 8) & ((1 << bits) - 1));
  }
  return integers;
}

std::vector<Half> LoadLiteral(const Value& value, BlobReader& blobs) {
  std::vector<Half> halves;
  if (!value.literal->blob) {
    for (double n : value.literal->numbers) halves.push_back(ToHalf(static_cast<float>(n)));
  } else if (value.type.element == "int8") {
    for (int8_t integer : LoadIntegers(value, blobs)) halves.push_back(ToHalf(integer));
  } else {
    const std::vector<uint8_t> bytes = blobs.Read(value);
    halves.resize(bytes.size() / sizeof(Half));
    std::memcpy(halves.data(), bytes.data(), bytes.size());
  }
  return halves;
}

// The index of the block that holds element `index`, where `blocks` counts them along each axis.
int64_t BlockOf(int64_t index, const Shape& shape, const Shape& blocks) {
  int64_t block = 0;
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    block += index % shape[axis] / (shape[axis] / blocks[axis]) * stride;
    stride *= blocks[axis];
  }
  return block;
}

}  // namespace

std::vector<Half> LoadConstant(const Program& program, const Value& value, BlobReader& blobs) {
  if (value.literal) return LoadLiteral(value, blobs);
  const Op& op = program.ops[value.producer];
  const auto halves = [&](const char* name) { return LoadLiteral(program.Get(op, name), blobs); };
  const auto integers = [&](const char* name) {
    return LoadIntegers(program.Get(op, name), blobs);
  };
  const int64_t count = ElementCount(value.type.shape);
  std::vector<Half> dense(count);

  if (op.kind == "constexpr_affine_dequantize") {
    const std::vector<int8_t> data = integers("quantized_data");
    const std::vector<Half> scales = halves("scale");
    const int64_t width = count / std::ssize(scales);
    std::vector<float> row(width);
    for (int64_t r = 0; r < std::ssize(scales); ++r) {
      const float scale = FromHalf(scales[r]);
      for (int64_t i = 0; i < width; ++i) row[i] = scale * static_cast<float>(data[r * width + i]);
      Narrow(row.data(), width, &dense[r * width]);
    }
  } else if (op.kind == "constexpr_lut_to_dense") {
    const std::vector<int8_t> indices = integers("indices");
    const std::vector<Half> tables = halves("lut");
    const int64_t entries = 1 << FindElementType(program.Get(op, "indices").type.element)->bits;
    const int64_t per_table = count / (std::ssize(tables) / entries);
    for (int64_t table = 0, i = 0; i < count; ++table) {
      for (; i < (table + 1) * per_table; ++i) {
        dense[i] = tables[table * entries + static_cast<uint8_t>(indices[i])];
      }
    }
  } else if (op.kind == "constexpr_blockwise_shift_scale") {
    const std::vector<int8_t> data = integers("data");
    const std::vector<Half> scales = halves("scale");
    const auto offsets = op.Has("offset") ? halves("offset") : std::vector<Half>(scales.size());
    const Shape& blocks = program.Get(op, "scale").type.shape;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t block = BlockOf(i, value.type.shape, blocks);
      dense[i] = ToHalf(FromHalf(scales[block]) *
                        (static_cast<float>(data[i]) - FromHalf(offsets[block])));
    }
  } else {
    const std::vector<int8_t> mask = integers("mask");
    const std::vector<Half> nonzero = halves("nonzero_data");
    if (std::count(mask.begin(), mask.end(), 1) != std::ssize(nonzero)) {
      throw program.Error(18, op.where, "the mask does not have one bit for each non-zero value");
    }
    for (int64_t i = 0, next = 0; i < count; ++i) dense[i] = mask[i] ? nonzero[next++] : 0;
  }
  return dense;
}

}  // namespace sim
