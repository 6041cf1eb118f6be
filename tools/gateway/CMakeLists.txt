add_subdirectory(openai)

anelm_library(anelm_gateway EXCLUDE main.cc
  PUBLIC anelm_gateway_openai Threads::Threads
  PRIVATE CLI11::CLI11 httplib::httplib spdlog::spdlog)
# Optimising CLI11 takes longer than it ever saves.
set_source_files_properties(settings.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O0>)

add_executable(anelm-gateway main.cc)
target_link_libraries(anelm-gateway PRIVATE anelm_gateway)
