#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "daemon/backend/coreml/seam.h"
#include "daemon/base/status.h"

namespace anelmd::coreml {

enum class Type : int32_t {
  kOther = 0,
  kFloat16 = kAnelmMlFloat16,
  kFloat32 = kAnelmMlFloat32,
  kInt32 = kAnelmMlInt32,
};

using Shape = std::vector<int64_t>;

Type TypeOf(int32_t seam_type);
size_t SizeOf(Type type);  // of one element; 0 for kOther
Shape ShapeOf(const AnelmMlShape& shape);

// One of Core ML's arrays, whose rows may be padded. This is the only code that reads strides: the
// rest of the backend sees dense, row-major copies. Valid only while the visitor that got it runs.
class ArrayView {
 public:
  // BACKEND_FAILED if the type is unknown, or an element would lie outside the array's memory.
  static absl::StatusOr<ArrayView> Of(const AnelmMlArray& array);

  [[nodiscard]] std::string_view name() const { return array_.name; }
  [[nodiscard]] Type type() const { return TypeOf(array_.type); }
  [[nodiscard]] Shape shape() const { return ShapeOf(array_.shape); }
  [[nodiscard]] size_t elements() const;
  [[nodiscard]] size_t dense_bytes() const { return elements() * SizeOf(type()); }

  // The part from `begin` to `begin + count` along an axis, which must lie inside the array.
  [[nodiscard]] ArrayView Slice(int axis, int64_t begin, int64_t count) const;

  // `dense` holds exactly dense_bytes().
  void Read(std::span<std::byte> dense) const;
  void Write(std::span<const std::byte> dense) const;

 private:
  explicit ArrayView(const AnelmMlArray& array) : array_(array) {}

  // Calls visit(address, bytes) for each run of adjacent elements, in row-major order.
  template <typename Visit>
  void ForEachRun(Visit visit) const;

  AnelmMlArray array_;
};

}  // namespace anelmd::coreml
