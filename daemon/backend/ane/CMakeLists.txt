anelm_library(anelm_ane HOT PUBLIC anelm_backend anelm_ane_compiler anelm_ane_device
  PRIVATE spdlog::spdlog)

anelm_add_folders(compiler device)
