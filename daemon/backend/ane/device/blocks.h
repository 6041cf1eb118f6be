#pragma once

#include <cstddef>
#include <cstdint>

#include "daemon/backend/ane/device/device.h"

namespace anelmd::ane {

// Whether the block lies within `size` elements. Any values are safe to ask about.
bool BlockFits(const Extent& extent, const Placement& placement, size_t size);

// Whether a block that fits holds at most `size` elements, which bounds the work of moving it.
bool BlockHoldsAtMost(const Extent& extent, size_t size);

// These need blocks that fit.
void ZeroBlock(const Extent& extent, uint16_t* to, const Placement& at);
void CopyBlock(const Extent& extent, const uint16_t* from, const Placement& from_at, uint16_t* to,
               const Placement& to_at);

}  // namespace anelmd::ane
