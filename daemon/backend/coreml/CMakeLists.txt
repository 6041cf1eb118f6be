anelm_library(anelm_coreml HOT PUBLIC anelm_backend PRIVATE ${CMAKE_DL_LIBS})

if(APPLE)
  target_sources(anelm_coreml PRIVATE seam_macos.mm)
  set_source_files_properties(seam_macos.mm PROPERTIES COMPILE_OPTIONS -fobjc-arc)
  set_source_files_properties(seam_linux.cc PROPERTIES HEADER_FILE_ONLY ON)
  target_link_libraries(anelm_coreml PRIVATE "-framework CoreML" "-framework Foundation")
endif()
# Nearly all of each file's compile time is Abseil's and the standard library's headers.
set_target_properties(anelm_coreml PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(call_inputs.cc head_outputs.cc pipeline.cc
  PROPERTIES UNITY_GROUP pipeline)
set_source_files_properties(bundle_backend.cc runner_slot.cc self_check.cc
  PROPERTIES UNITY_GROUP backend)
