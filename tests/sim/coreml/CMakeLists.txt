anelm_library(sim_coreml EXCLUDE seam.cc PUBLIC sim_mil PRIVATE nlohmann_json::nlohmann_json)

add_library(coreml_sim MODULE seam.cc)
target_link_libraries(coreml_sim PRIVATE sim_coreml sim_control Threads::Threads)
set_target_properties(coreml_sim PROPERTIES SUFFIX .so)
anelm_export_only(coreml_sim anelm_ml_seam)
