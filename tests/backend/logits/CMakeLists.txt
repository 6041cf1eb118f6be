# For tools/bench/divergence.py.
add_executable(logits_driver driver.cc)
set_target_properties(logits_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
target_link_libraries(logits_driver PRIVATE anelm_cpu anelm_model anelm_test_support)
target_compile_options(logits_driver PRIVATE $<$<CONFIG:Release>:-O0>)
