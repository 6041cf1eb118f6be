add_library(ane_simulated_model STATIC simulated_model.cc)
target_link_libraries(ane_simulated_model PUBLIC anelm_ane_compiler sim_mil anelm_test_support)

anelm_test(ane_compiler_test ane_simulated_model anelm_cpu
  SOURCES decoder_test.cc limits_test.cc weights_test.cc variants.cc ../../tiny_model.cc)

# For test_programs.py and tools/bench/ane_cost.py.
add_executable(ane_compiler_driver driver.cc)
set_target_properties(ane_compiler_driver PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
target_link_libraries(ane_compiler_driver PRIVATE ane_simulated_model)
target_compile_options(ane_compiler_driver PRIVATE $<$<CONFIG:Release>:-O0>)
