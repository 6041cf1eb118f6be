anelm_library(anelm_loader
  PUBLIC anelm_config anelm_engine anelm_hub anelm_model anelm_platform anelm_text
  PRIVATE anelm_ane anelm_coreml anelm_cpu anelm_worker spdlog::spdlog)
# Nearly all of each file's compile time is Abseil's and the standard library's headers.
set_target_properties(anelm_loader PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(
  ane_check.cc ane_forms.cc ane_model.cc ane_sizing.cc ane_store.cc ane_workers.cc cpu_device.cc
  devices.cc neural_engine.cc turnstile.cc PROPERTIES UNITY_GROUP placement)
set_source_files_properties(
  ane_probe_program.cc ane_probes.cc random_model.cc scrubber.cc self_test.cc
  PROPERTIES UNITY_GROUP self_test)
set_source_files_properties(bundle_device.cc bundle_self_test.cc bundle_support.cc
  PROPERTIES UNITY_GROUP bundle)
