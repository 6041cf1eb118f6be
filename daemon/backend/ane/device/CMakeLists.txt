anelm_library(anelm_ane_device HOT PUBLIC anelm_base anelm_platform PRIVATE absl::cord ${CMAKE_DL_LIBS})
