anelm_test(base_test anelm_base)
