anelm_library(anelm_ane_compiler HOT PUBLIC anelm_base anelm_model)
