file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(anelm-bench ${sources})
target_include_directories(anelm-bench PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(anelm-bench
  PRIVATE anelm::anelm CLI11::CLI11 CURL::libcurl fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
# Most of it only waits for others, and CLI11 is slow to optimise. The loops that measure the
# machine must be tight in any build.
target_compile_options(anelm-bench PRIVATE $<$<CONFIG:Release>:-O0>)
set_source_files_properties(machine.cc PROPERTIES COMPILE_OPTIONS -O2)
