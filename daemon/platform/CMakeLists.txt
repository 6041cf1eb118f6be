if(APPLE)
  set(other_system linux)
else()
  set(other_system macos)
endif()
file(GLOB foreign CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *_${other_system}.cc)

anelm_library(anelm_platform EXCLUDE ${foreign} PUBLIC anelm_base)
