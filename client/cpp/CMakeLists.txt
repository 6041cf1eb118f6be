# The programs of this project link the SDK statically.
anelm_library(anelm PRIVATE anelm_stubs fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
add_library(anelm::anelm ALIAS anelm)
target_include_directories(anelm PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_compile_features(anelm PUBLIC cxx_std_20)
set_target_properties(anelm PROPERTIES OUTPUT_NAME anelm_static)
set_source_files_properties(version.cc PROPERTIES
  COMPILE_DEFINITIONS ANELM_VERSION="${PROJECT_VERSION}")

# An install has the same objects as a shared library, so that its users need no gRPC of their own.
# Its structs grow, so each release has a soname of its own.
add_library(anelm_shared SHARED $<TARGET_OBJECTS:anelm>)
target_link_libraries(anelm_shared PRIVATE anelm_stubs fmt::fmt Threads::Threads)
target_include_directories(anelm_shared
  INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_compile_features(anelm_shared INTERFACE cxx_std_20)
set_target_properties(anelm_shared PROPERTIES
  OUTPUT_NAME anelm++ EXPORT_NAME anelm VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION})
# The capitalised names of namespace anelm, as they are mangled, which leaves out internal and v1.
set(exports "")
foreach(kind IN ITEMS _ZN _ZNK _ZTIN _ZTSN _ZTVN)
  list(APPEND exports "${kind}5anelm[0-9][A-Z]*" "${kind}5anelm[0-9][0-9][A-Z]*")
endforeach()
anelm_export_only(anelm_shared ${exports})

foreach(example IN ITEMS stream chat typed tools questions)
  anelm_example(${example} examples/${example}.cc anelm_shared)
endforeach()

add_subdirectory(c)
