anelm_library(anelm_worker EXCLUDE main.cc PUBLIC anelm_ane_device anelm_base anelm_platform
  PRIVATE spdlog::spdlog)

add_executable(anelm-worker main.cc)
target_link_libraries(anelm-worker PRIVATE anelm_worker)
