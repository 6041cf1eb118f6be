# Lowest first. A folder may include only those before it.
anelm_add_folders(base platform config model text backend worker engine hub loader store chat rpc)

add_executable(anelmd main.cc)
target_link_libraries(anelmd PRIVATE anelm_rpc spdlog::spdlog)
add_dependencies(anelmd anelm-worker)
