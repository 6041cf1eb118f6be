anelm_test(worker_test anelm_worker ane_device_contract)
target_compile_definitions(worker_test PRIVATE ANELM_WORKER="$<TARGET_FILE:anelm-worker>")
add_dependencies(worker_test anelm-worker)
