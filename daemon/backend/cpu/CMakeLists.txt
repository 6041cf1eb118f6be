add_subdirectory(kernels)

anelm_library(anelm_cpu HOT PUBLIC anelm_backend anelm_cpu_kernels PRIVATE spdlog::spdlog)
