// Uses only the C library, so that the kernel tests can be cross-compiled with this file alone.
#include "daemon/platform/cpu_features.h"

#include <cstddef>
#include <cstdint>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace anelmd {

#if defined(__x86_64__)

namespace {

struct CpuidLeaf {
  uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;
};

// All zeros if the processor lacks the leaf.
CpuidLeaf ReadLeaf(uint32_t number) {
  CpuidLeaf leaf;
  __get_cpuid_count(number, 0, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
  return leaf;
}

// The register groups that the operating system saves when it switches threads.
uint32_t SavedRegisters() {
  uint32_t low = 0;
  uint32_t high = 0;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

bool HasAll(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

}  // namespace

CpuFeatures DetectCpuFeatures() {
  constexpr uint32_t kXmmAndYmm = 0x06;
  constexpr uint32_t kMasksAndZmm = 0xE0;
  if (!HasAll(ReadLeaf(1).ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return {};
  const uint32_t saved = SavedRegisters();
  const CpuidLeaf extended = ReadLeaf(7);
  CpuFeatures features;
  features.avx2 = HasAll(saved, kXmmAndYmm) && HasAll(extended.ebx, bit_AVX2);
  features.avx512 = features.avx2 && HasAll(saved, kMasksAndZmm) &&
                    HasAll(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
  features.avx512_vnni = features.avx512 && HasAll(extended.ecx, bit_AVX512VNNI);
  return features;
}

#elif defined(__aarch64__) && defined(__APPLE__)

CpuFeatures DetectCpuFeatures() {
  int present = 0;
  size_t size = sizeof(present);
  const bool known = sysctlbyname("hw.optional.arm.FEAT_DotProd", &present, &size, nullptr, 0) == 0;
  return {.neon_dot = known && present != 0};
}

#elif defined(__aarch64__)

CpuFeatures DetectCpuFeatures() { return {.neon_dot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0}; }

#else

CpuFeatures DetectCpuFeatures() { return {}; }

#endif

}  // namespace anelmd
