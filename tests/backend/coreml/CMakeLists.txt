anelm_test(coreml_test backend_conformance anelm_coreml anelm_worker)
target_compile_definitions(coreml_test PRIVATE
  ANELM_STAND_IN="$<TARGET_FILE:coreml_sim>" ANELM_WORKER="$<TARGET_FILE:anelm-worker>")
add_dependencies(coreml_test coreml_sim anelm-worker)
