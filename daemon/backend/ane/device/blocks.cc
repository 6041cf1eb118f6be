#include "daemon/backend/ane/device/blocks.h"

#include <algorithm>
#include <cstring>

namespace anelmd::ane {
namespace {

bool IsEmpty(const Extent& extent) {
  return extent.length == 0 || extent.rows == 0 || extent.planes == 0;
}

int64_t StartOf(const Placement& at, int64_t plane, int64_t row) {
  return at.offset + plane * at.plane_stride + row * at.row_stride;
}

// Takes `count` x `each` out of `room`, unless that is too much.
bool Take(int64_t count, int64_t each, int64_t& room) {
  int64_t product = 0;
  if (__builtin_mul_overflow(count, each, &product) || product > room) return false;
  room -= product;
  return true;
}

}  // namespace

bool BlockFits(const Extent& extent, const Placement& placement, size_t size) {
  if (std::min({extent.length, extent.rows, extent.planes, placement.offset, placement.row_stride,
                placement.plane_stride}) < 0) {
    return false;
  }
  if (IsEmpty(extent)) return true;
  auto room = static_cast<int64_t>(size);
  return Take(1, placement.offset, room) && Take(1, extent.length, room) &&
         Take(extent.rows - 1, placement.row_stride, room) &&
         Take(extent.planes - 1, placement.plane_stride, room);
}

bool BlockHoldsAtMost(const Extent& extent, size_t size) {
  return IsEmpty(extent) ||
         extent.planes <= static_cast<int64_t>(size) / extent.length / extent.rows;
}

void ZeroBlock(const Extent& extent, uint16_t* to, const Placement& at) {
  if (IsEmpty(extent)) return;
  for (int64_t plane = 0; plane < extent.planes; ++plane) {
    for (int64_t row = 0; row < extent.rows; ++row) {
      std::memset(to + StartOf(at, plane, row), 0, extent.length * sizeof(uint16_t));
    }
  }
}

void CopyBlock(const Extent& extent, const uint16_t* from, const Placement& from_at, uint16_t* to,
               const Placement& to_at) {
  if (IsEmpty(extent)) return;
  for (int64_t plane = 0; plane < extent.planes; ++plane) {
    for (int64_t row = 0; row < extent.rows; ++row) {
      const uint16_t* const source = from + StartOf(from_at, plane, row);
      uint16_t* const target = to + StartOf(to_at, plane, row);
      // A transposing copy moves single elements, for which a call would be most of the cost.
      if (extent.length == 1) {
        *target = *source;
      } else {
        std::memcpy(target, source, extent.length * sizeof(uint16_t));
      }
    }
  }
}

}  // namespace anelmd::ane
