add_library(kernel_tests OBJECT kernels_test.cc)
target_link_libraries(kernel_tests PUBLIC anelm_base GTest::gtest)

anelm_test(kernels_test kernel_tests anelm_cpu_kernels SOURCES native.cc)

# No emulator at hand runs AVX-512, so those kernels are built again on top of AVX2.
find_path(SIMDE_INCLUDE_DIR simde/x86/avx512.h)
if(SIMDE_INCLUDE_DIR AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(kernels "${PROJECT_SOURCE_DIR}/daemon/backend/cpu/kernels")
  add_library(emulated_avx512 OBJECT "${kernels}/avx512.cc" "${kernels}/avx512_vnni.cc")
  target_include_directories(emulated_avx512 PRIVATE "${PROJECT_SOURCE_DIR}" "${SIMDE_INCLUDE_DIR}")
  target_compile_options(emulated_avx512 PRIVATE -O0 -w -Wno-psabi -mavx2 -mfma -mf16c
    -include "${CMAKE_CURRENT_SOURCE_DIR}/emulated_avx512.h")
  set_target_properties(emulated_avx512 PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  anelm_test(emulated_kernels_test kernel_tests emulated_avx512 anelm_cpu_kernels anelm_platform
    SOURCES emulated.cc PREFIX "Emulated.")
endif()
