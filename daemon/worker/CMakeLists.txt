anelm_library(anelm_worker EXCLUDE main.cc
  PUBLIC anelm_ane_device anelm_base anelm_coreml anelm_platform PRIVATE spdlog::spdlog)

add_executable(anelm-worker main.cc)
target_link_libraries(anelm-worker PRIVATE anelm_worker)

# Nearly all of each file's compile time is Abseil's and the standard library's headers.
set_target_properties(anelm_worker PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(bundle_launch.cc bundle_worker.cc PROPERTIES UNITY_GROUP bundle)
