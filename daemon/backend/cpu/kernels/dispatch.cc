#include "daemon/backend/cpu/kernels/dispatch.h"

#include "daemon/platform/cpu_features.h"

namespace anelmd::cpu {

std::vector<const Kernels*> SupportedKernels() {
  [[maybe_unused]] const CpuFeatures cpu = DetectCpuFeatures();
  std::vector<const Kernels*> supported;
#if defined(__x86_64__)
  if (cpu.avx2 && cpu.avx512_vnni) supported.push_back(&kAvx512VnniKernels);
  if (cpu.avx2 && cpu.avx512) supported.push_back(&kAvx512Kernels);
  if (cpu.avx2) supported.push_back(&kAvx2Kernels);
#elif defined(__aarch64__)
  if (cpu.neon_dot) supported.push_back(&kNeonDotKernels);
#endif
  supported.push_back(&kScalarKernels);
  return supported;
}

}  // namespace anelmd::cpu
