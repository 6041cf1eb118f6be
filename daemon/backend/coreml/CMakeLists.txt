anelm_library(anelm_coreml HOT PUBLIC anelm_backend PRIVATE ${CMAKE_DL_LIBS})

if(APPLE)
  target_sources(anelm_coreml PRIVATE seam_macos.mm)
  set_source_files_properties(seam_macos.mm PROPERTIES COMPILE_OPTIONS -fobjc-arc)
  set_source_files_properties(seam_linux.cc PROPERTIES HEADER_FILE_ONLY ON)
  target_link_libraries(anelm_coreml PRIVATE "-framework CoreML" "-framework Foundation")
endif()
