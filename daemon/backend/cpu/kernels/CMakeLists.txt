# Each instruction set has a file of its own, the only one compiled with that set's flags.
set(x86_sources avx2.cc avx512.cc avx512_vnni.cc)
set(arm_sources neon_dot.cc)
set(avx2 -mavx2 -mfma -mf16c)
set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 warns of the deliberately undefined operands in its own AVX-512 headers.
  list(APPEND avx512 -Wno-uninitialized -Wno-maybe-uninitialized)
endif()
set_source_files_properties(avx2.cc PROPERTIES COMPILE_OPTIONS "${avx2}")
set_source_files_properties(avx512.cc PROPERTIES COMPILE_OPTIONS "${avx512}")
set_source_files_properties(avx512_vnni.cc PROPERTIES COMPILE_OPTIONS "${avx512};-mavx512vnni")
if(NOT APPLE)
  # Every Apple chip has dot products, and the compiler's default target says so.
  set_source_files_properties(neon_dot.cc PROPERTIES COMPILE_OPTIONS -march=armv8.2-a+dotprod)
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  set(foreign ${arm_sources})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(arm64|aarch64)$")
  set(foreign ${x86_sources})
else()
  set(foreign ${arm_sources} ${x86_sources})
endif()

anelm_library(anelm_cpu_kernels HOT EXCLUDE ${foreign} PRIVATE anelm_base anelm_platform)
