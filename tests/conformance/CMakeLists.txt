# The C and C++ runners use the shared libraries, as an app does.
add_executable(conformance_cpp runner.cc)
target_link_libraries(conformance_cpp PRIVATE anelm_shared)
target_compile_options(conformance_cpp PRIVATE $<$<CONFIG:Release>:-O0>)

add_executable(conformance_c runner.c)
target_link_libraries(conformance_c PRIVATE anelm::c)

set_target_properties(conformance_cpp conformance_c PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
