anelm_add_folders(mil control e5rt coreml)

anelm_test(sim_test sim_mil nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
add_dependencies(sim_test e5rt_sim e5rt_sim_minimal)
set_source_files_properties(e5rt_test.cc PROPERTIES
  COMPILE_DEFINITIONS ANELM_LIBRARY_DIR="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
