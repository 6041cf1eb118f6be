anelm_library(anelm PRIVATE anelm_stubs fmt::fmt Threads::Threads)
add_library(anelm::anelm ALIAS anelm)
target_include_directories(anelm PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_compile_features(anelm PUBLIC cxx_std_20)
set_source_files_properties(version.cc PROPERTIES
  COMPILE_DEFINITIONS ANELM_VERSION="${PROJECT_VERSION}")

# docs/cpp-sdk.md shows these.
foreach(example IN ITEMS stream session)
  add_executable(anelm_example_${example} examples/${example}.cc)
  target_link_libraries(anelm_example_${example} PRIVATE anelm::anelm)
  set_target_properties(anelm_example_${example} PROPERTIES
    OUTPUT_NAME ${example} RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/examples")
endforeach()
