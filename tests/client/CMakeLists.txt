anelm_test(client_test anelm::anelm anelm_stubs anelmctl_commands)
set_source_files_properties(docs_test.cc PROPERTIES
  COMPILE_DEFINITIONS ANELM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
