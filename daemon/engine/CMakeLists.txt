anelm_library(anelm_engine PUBLIC anelm_backend PRIVATE anelm_platform)
# It passes over the whole vocabulary for every token.
set_source_files_properties(logits.cc sampler.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
