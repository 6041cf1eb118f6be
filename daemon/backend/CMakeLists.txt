anelm_library(anelm_backend HOT PUBLIC anelm_base anelm_config anelm_model anelm_platform)

anelm_add_folders(cpu ane coreml)
