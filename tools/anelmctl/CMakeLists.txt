find_path(ANELM_EDITLINE_INCLUDE_DIR histedit.h REQUIRED)
find_library(ANELM_EDITLINE_LIBRARY edit REQUIRED)

anelm_library(anelmctl_commands EXCLUDE main.cc
  PUBLIC anelm::anelm anelm_tools_common fmt::fmt
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json Threads::Threads "${ANELM_EDITLINE_LIBRARY}")
target_include_directories(anelmctl_commands SYSTEM PRIVATE "${ANELM_EDITLINE_INCLUDE_DIR}")
# Optimising CLI11 takes longer than it ever saves.
set_source_files_properties(command_line.cc syntax.cc PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Release>:-O0>)
add_subdirectory(service)

add_executable(anelmctl main.cc)
target_link_libraries(anelmctl PRIVATE anelmctl_commands)
