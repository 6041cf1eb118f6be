# A thin layer over the shared C++ SDK, so that one process can use both.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(anelm_c SHARED ${sources})
add_library(anelm::c ALIAS anelm_c)
target_link_libraries(anelm_c PRIVATE anelm_shared)
target_include_directories(anelm_c PRIVATE "${PROJECT_SOURCE_DIR}"
  INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
# The soname changes only if the ABI breaks, and a test holds it to symbols.txt so that it won't.
set_target_properties(anelm_c PROPERTIES
  OUTPUT_NAME anelm EXPORT_NAME c VERSION 1.${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} SOVERSION 1)
anelm_export_only(anelm_c "anelm_*")

foreach(example IN ITEMS stream chat typed tools questions)
  anelm_example(c_${example} examples/${example}.c anelm::c)
endforeach()
