anelm_test(loader_test anelm_loader anelm_ane anelm_worker fake_hub scripted_backend)
target_compile_definitions(loader_test PRIVATE
  ANELM_WORKER="$<TARGET_FILE:anelm-worker>" ANELM_SIMULATOR="$<TARGET_FILE:e5rt_sim>")
add_dependencies(loader_test anelm-worker e5rt_sim)
