anelm_test(platform_test anelm_platform)
if(NOT APPLE)
  target_sources(platform_test PRIVATE heap_linux.cc system_linux.cc)
endif()
