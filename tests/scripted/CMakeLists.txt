# anelmd, but a model whose folder has a script.json says what that tells it. tests/e2e/scripted.py
# writes such folders.
add_executable(anelmd-scripted "${PROJECT_SOURCE_DIR}/daemon/main.cc" devices.cc script.cc)
set_source_files_properties("${PROJECT_SOURCE_DIR}/daemon/main.cc" PROPERTIES
  COMPILE_DEFINITIONS OpenDevices=OpenScriptedDevices)
set_target_properties(anelmd-scripted PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
target_link_libraries(anelmd-scripted PRIVATE
  anelm_rpc scripted_backend nlohmann_json::nlohmann_json spdlog::spdlog)
