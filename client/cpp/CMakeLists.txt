anelm_library(anelm PRIVATE anelm_stubs fmt::fmt Threads::Threads)
add_library(anelm::anelm ALIAS anelm)
target_include_directories(anelm PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_compile_features(anelm PUBLIC cxx_std_20)
set_source_files_properties(version.cc PROPERTIES
  COMPILE_DEFINITIONS ANELM_VERSION="${PROJECT_VERSION}")
