add_executable(soak_client client.cc)
target_link_libraries(soak_client PRIVATE anelm_shared)
set_target_properties(soak_client PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
