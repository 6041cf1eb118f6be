anelm_library(anelm_coreml HOT PUBLIC anelm_backend PRIVATE ${CMAKE_DL_LIBS})
