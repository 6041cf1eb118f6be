anelm_library(anelm_model
  PUBLIC anelm_base
  PRIVATE anelm_platform absl::strings nlohmann_json::nlohmann_json PkgConfig::yaml PkgConfig::zip)
# Every weight passes through these files' loops.
set_source_files_properties(element_type.cc tensor.cc
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
# Nearly all of each file's compile time is Abseil's and the standard library's headers.
set_target_properties(anelm_model PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(
  gguf_file.cc gguf_names.cc gguf_spec.cc gguf_weights.cc gguf_word_rules.cc
  PROPERTIES UNITY_GROUP gguf)
set_source_files_properties(bundle_meta.cc bundle_parts.cc zipped_part.cc
  PROPERTIES UNITY_GROUP bundle)
