anelm_library(sim_e5rt EXCLUDE api.cc optional_api.cc PUBLIC sim_control sim_mil Threads::Threads)
add_library(sim_e5rt_api OBJECT api.cc)
target_link_libraries(sim_e5rt_api PRIVATE sim_e5rt)

# The second library stands for a system that lacks every optional function.
add_library(e5rt_sim MODULE optional_api.cc)
add_library(e5rt_sim_minimal MODULE)
foreach(library e5rt_sim e5rt_sim_minimal)
  target_link_libraries(${library} PRIVATE sim_e5rt_api sim_e5rt)
  set_target_properties(${library} PROPERTIES SUFFIX .so)
  if(APPLE)
    target_link_options(${library} PRIVATE
      "LINKER:-exported_symbol,_e5rt_*" "LINKER:-exported_symbol,_anelm_sim_*")
  else()
    target_link_options(${library} PRIVATE
      "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
  endif()
endforeach()
