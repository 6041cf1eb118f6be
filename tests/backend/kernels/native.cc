#include "daemon/backend/cpu/kernels/dispatch.h"
#include "tests/backend/kernels/kernels_under_test.h"

namespace anelmd::cpu {

std::vector<const Kernels*> KernelsUnderTest() { return SupportedKernels(); }

}  // namespace anelmd::cpu
