anelm_library(sim_mil)
set_source_files_properties(kernels.cc matmul.cc layout.cc arithmetic.cc PROPERTIES COMPILE_OPTIONS -O3)
