#pragma once

#include <vector>

#include "daemon/backend/cpu/kernels/kernels.h"

namespace anelmd::cpu {

// The kernels that this CPU can run, fastest first. The scalar ones are always last.
std::vector<const Kernels*> SupportedKernels();

}  // namespace anelmd::cpu
