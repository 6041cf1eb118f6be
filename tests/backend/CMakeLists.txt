# The conformance suite. Each backend's test program links it and instantiates it.
add_library(backend_conformance OBJECT conformance.cc tiny_model.cc)
target_link_libraries(backend_conformance PUBLIC anelm_backend anelm_test_support)
target_compile_options(backend_conformance PRIVATE $<$<CONFIG:Release>:-O0>)

add_library(scripted_backend STATIC scripted_backend.cc)
target_link_libraries(scripted_backend PUBLIC anelm_backend)

anelm_add_folders(kernels cpu ane coreml logits)
