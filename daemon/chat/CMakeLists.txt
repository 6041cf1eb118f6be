anelm_library(anelm_chat
  PUBLIC anelm_engine anelm_loader anelm_store anelm_text
  PRIVATE spdlog::spdlog)
