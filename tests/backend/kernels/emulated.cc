#include "daemon/platform/cpu_features.h"
#include "tests/backend/kernels/kernels_under_test.h"

namespace anelmd::cpu {

std::vector<const Kernels*> KernelsUnderTest() {
  if (!DetectCpuFeatures().avx2) return {&kScalarKernels};
  return {&kAvx512Kernels, &kAvx512VnniKernels};
}

}  // namespace anelmd::cpu
