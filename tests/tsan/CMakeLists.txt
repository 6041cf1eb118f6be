# Linked into every program of a build for ThreadSanitizer, and not itself instrumented.
add_library(tsan_annotations OBJECT abseil_linux.cc grpc_linux.cc own_accesses_linux.cc)
target_compile_options(tsan_annotations PRIVATE -fno-sanitize=thread)
target_include_directories(tsan_annotations PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(tsan_annotations PUBLIC absl::status absl::synchronization ${CMAKE_DL_LIBS})
# Each function finds the one that it wraps by its own name.
target_link_options(tsan_annotations INTERFACE -rdynamic)
target_link_options(tsan_annotations INTERFACE
  LINKER:--wrap=__tsan_memcpy,--wrap=__tsan_memmove,--wrap=__tsan_memset,--wrap=_ZdlPvm)

function(annotate_programs folder)
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type STREQUAL EXECUTABLE)
      target_link_libraries(${target} PRIVATE tsan_annotations)
    endif()
  endforeach()
  get_directory_property(children DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(child IN LISTS children)
    annotate_programs("${child}")
  endforeach()
endfunction()
if(ANELM_SANITIZE STREQUAL thread)
  annotate_programs("${PROJECT_SOURCE_DIR}")
endif()

# tools/sanitize runs it, to see that the annotations hide no race.
add_executable(known_race known_race_linux.cc)
target_link_libraries(known_race PRIVATE tsan_annotations)
set_target_properties(known_race PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
