#include "daemon/backend/coreml/array_view.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace anelmd::coreml {
namespace {

bool FitsItsMemory(const AnelmMlArray& array, size_t element_bytes) {
  if (array.shape.rank < 0 || array.shape.rank > kAnelmMlMaxRank) return false;
  const auto room = static_cast<int64_t>(array.bytes / element_bytes);
  int64_t last = 0;
  for (int axis = 0; axis < array.shape.rank; ++axis) {
    const int64_t steps = array.shape.sizes[axis] - 1;
    if (steps == 0) continue;
    if (steps < 0 || array.strides[axis] < 1) return false;
    if (steps > (room - last) / array.strides[axis]) return false;
    last += steps * array.strides[axis];
  }
  return array.data != nullptr && last < room;
}

}  // namespace

Type TypeOf(int32_t seam_type) {
  const bool known =
      seam_type == kAnelmMlFloat16 || seam_type == kAnelmMlFloat32 || seam_type == kAnelmMlInt32;
  return known ? static_cast<Type>(seam_type) : Type::kOther;
}

size_t SizeOf(Type type) { return (static_cast<size_t>(type) & 0xFFFF) / 8; }

Shape ShapeOf(const AnelmMlShape& shape) {
  return {shape.sizes, shape.sizes + std::clamp<int32_t>(shape.rank, 0, kAnelmMlMaxRank)};
}

absl::StatusOr<ArrayView> ArrayView::Of(const AnelmMlArray& array) {
  const size_t element_bytes = SizeOf(TypeOf(array.type));
  if (element_bytes == 0) {
    return Error(Reason::kBackendFailed,
                 "Core ML gave '{}' the element type {:#x}, which anelm does not read; use a "
                 "bundle that was converted to float16",
                 array.name, array.type);
  }
  if (!FitsItsMemory(array, element_bytes)) {
    return Error(Reason::kBackendFailed,
                 "Core ML gave '{}' a shape and strides that do not fit its {} bytes; update "
                 "anelm, or use another backend",
                 array.name, array.bytes);
  }
  return ArrayView(array);
}

size_t ArrayView::elements() const {
  size_t count = 1;
  for (int axis = 0; axis < array_.shape.rank; ++axis) count *= array_.shape.sizes[axis];
  return count;
}

ArrayView ArrayView::Slice(int axis, int64_t begin, int64_t count) const {
  ANELM_CHECK(axis >= 0 && axis < array_.shape.rank);
  ANELM_CHECK(begin >= 0 && count >= 0 && begin + count <= array_.shape.sizes[axis]);
  ArrayView part = *this;
  part.array_.shape.sizes[axis] = count;
  if (count > 0) {
    const size_t skipped = begin * array_.strides[axis] * SizeOf(type());
    part.array_.data = static_cast<std::byte*>(array_.data) + skipped;
  }
  return part;
}

template <typename Visit>
void ArrayView::ForEachRun(Visit visit) const {
  const auto& sizes = array_.shape.sizes;
  int outer = array_.shape.rank;
  int64_t run = 1;
  while (outer > 0 && (sizes[outer - 1] == 1 || array_.strides[outer - 1] == run)) {
    run *= sizes[--outer];
  }
  const size_t element_bytes = SizeOf(type());
  std::array<int64_t, kAnelmMlMaxRank> index{};
  for (size_t left = elements(); left > 0; left -= run) {
    int64_t offset = 0;
    for (int axis = 0; axis < outer; ++axis) offset += index[axis] * array_.strides[axis];
    visit(static_cast<std::byte*>(array_.data) + offset * element_bytes, run * element_bytes);
    for (int axis = outer - 1; axis >= 0 && ++index[axis] == sizes[axis]; --axis) index[axis] = 0;
  }
}

void ArrayView::Read(std::span<std::byte> dense) const {
  ANELM_CHECK(dense.size() == dense_bytes());
  ForEachRun([&](const std::byte* run, size_t bytes) {
    std::memcpy(dense.data(), run, bytes);
    dense = dense.subspan(bytes);
  });
}

void ArrayView::Write(std::span<const std::byte> dense) const {
  ANELM_CHECK(dense.size() == dense_bytes());
  ForEachRun([&](std::byte* run, size_t bytes) {
    std::memcpy(run, dense.data(), bytes);
    dense = dense.subspan(bytes);
  });
}

}  // namespace anelmd::coreml
