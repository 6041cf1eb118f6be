anelm_test(config_test anelm_config)
target_compile_definitions(config_test PRIVATE ANELM_DOCS_DIR="${PROJECT_SOURCE_DIR}/docs")
