# Two runtimes that the simulator's settings cannot make: one whose ports are padded, and one that
# has only its first function.
add_library(e5rt_padded MODULE padded_runtime.cc)
target_link_libraries(e5rt_padded PRIVATE sim_e5rt_api sim_e5rt)
add_library(e5rt_incomplete MODULE incomplete_runtime.cc)
set_target_properties(e5rt_padded e5rt_incomplete PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/lib")

add_library(e5rt_test_runtimes INTERFACE)
add_dependencies(e5rt_test_runtimes e5rt_sim e5rt_sim_minimal e5rt_padded e5rt_incomplete)
target_compile_definitions(e5rt_test_runtimes INTERFACE
  ANELM_SIMULATOR="$<TARGET_FILE:e5rt_sim>"
  ANELM_MINIMAL_RUNTIME="$<TARGET_FILE:e5rt_sim_minimal>"
  ANELM_PADDED_RUNTIME="$<TARGET_FILE:e5rt_padded>"
  ANELM_INCOMPLETE_RUNTIME="$<TARGET_FILE:e5rt_incomplete>")

# What every device must do. Each device's test program links it and instantiates it.
add_library(ane_device_contract OBJECT contract.cc fixture.cc)
target_link_libraries(ane_device_contract
  PUBLIC anelm_ane_device anelm_test_support e5rt_test_runtimes)
target_compile_options(ane_device_contract PRIVATE $<$<CONFIG:Release>:-O0>)

anelm_test(ane_device_test ane_device_contract)
