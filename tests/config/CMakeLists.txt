anelm_test(config_test anelm_config spdlog::spdlog)
target_compile_definitions(config_test PRIVATE ANELM_DOCS_DIR="${PROJECT_SOURCE_DIR}/docs")
