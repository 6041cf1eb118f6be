anelm_test(model_test anelm_model)
