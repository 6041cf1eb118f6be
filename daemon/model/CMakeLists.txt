anelm_library(anelm_model
  PUBLIC anelm_base PRIVATE anelm_platform absl::strings nlohmann_json::nlohmann_json)
# Every weight passes through this file's loops.
set_source_files_properties(tensor.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
