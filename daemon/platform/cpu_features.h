#pragma once

namespace anelmd {

// Instruction sets that both the processor and the operating system support.
struct CpuFeatures {
  bool avx2 = false;         // with FMA and F16C
  bool avx512 = false;       // F, BW, DQ and VL, with all of `avx2`
  bool avx512_vnni = false;  // with all of `avx512`
  bool neon_dot = false;
};

CpuFeatures DetectCpuFeatures();

}  // namespace anelmd
