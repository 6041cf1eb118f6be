anelm_test(platform_test anelm_platform)
if(NOT APPLE)
  target_sources(platform_test PRIVATE system_linux.cc)
endif()
