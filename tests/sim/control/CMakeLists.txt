anelm_library(sim_control PUBLIC sim_mil)
