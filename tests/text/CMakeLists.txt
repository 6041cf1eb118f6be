add_library(text_test_fixtures STATIC fixtures.cc)
target_link_libraries(text_test_fixtures
  PUBLIC anelm_text anelm_test_support nlohmann_json::nlohmann_json)
target_compile_options(text_test_fixtures PRIVATE $<$<CONFIG:Release>:-O0>)

anelm_test(text_test text_test_fixtures)

# For the Python tests.
add_executable(text_driver driver.cc)
set_target_properties(text_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
target_link_libraries(text_driver PRIVATE text_test_fixtures anelm_model)
target_compile_options(text_driver PRIVATE $<$<CONFIG:Release>:-O0>)
