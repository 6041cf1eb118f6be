anelm_library(anelm_test_support PUBLIC anelm_base GTest::gmock)
set_source_files_properties(files.cc PROPERTIES
  COMPILE_DEFINITIONS ANELM_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
