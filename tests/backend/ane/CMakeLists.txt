anelm_add_folders(compiler device)

anelm_test(ane_test backend_conformance anelm_ane anelm_cpu anelm_worker)
target_sources(ane_test PRIVATE simulated.cc)
target_compile_definitions(ane_test PRIVATE
  ANELM_SIMULATOR="$<TARGET_FILE:e5rt_sim>" ANELM_WORKER="$<TARGET_FILE:anelm-worker>")
add_dependencies(ane_test e5rt_sim anelm-worker)
