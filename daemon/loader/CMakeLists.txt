anelm_library(anelm_loader
  PUBLIC anelm_config anelm_engine anelm_hub anelm_model anelm_text
  PRIVATE anelm_cpu anelm_platform spdlog::spdlog)
