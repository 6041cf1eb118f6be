#pragma once

#include <ostream>
#include <vector>

#include "daemon/backend/cpu/kernels/kernels.h"

namespace anelmd::cpu {

// Each build of the kernel tests links its own.
std::vector<const Kernels*> KernelsUnderTest();

void PrintTo(const Kernels* kernels, std::ostream* out);

}  // namespace anelmd::cpu
