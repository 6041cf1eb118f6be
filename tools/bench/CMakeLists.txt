add_executable(anelm-bench main.cc)
target_link_libraries(anelm-bench PRIVATE anelm::anelm CLI11::CLI11 fmt::fmt)
# It only waits for the daemon, and CLI11 is slow to optimise.
target_compile_options(anelm-bench PRIVATE $<$<CONFIG:Release>:-O0>)
