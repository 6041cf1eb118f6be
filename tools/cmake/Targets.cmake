# One folder is one target, made of the folder's own .cc files.

# anelm_library(NAME [HOT] [EXCLUDE file...] [PUBLIC dep...] [PRIVATE dep...])
# HOT marks code on the path of every token, which is optimised fully.
function(anelm_library name)
  cmake_parse_arguments(ARG "HOT" "" "EXCLUDE;PUBLIC;PRIVATE" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cc)
  if(ARG_EXCLUDE)
    list(REMOVE_ITEM sources ${ARG_EXCLUDE})
  endif()
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>")
  target_link_libraries(${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  if(ARG_HOT)
    target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O3>)
  elseif(ANELM_FUZZ)
    target_compile_options(${name} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
endfunction()

# anelm_test(NAME dep... [SOURCES file...] [PREFIX text])
# One GoogleTest program, by default from the folder's *_test.cc files.
function(anelm_test name)
  cmake_parse_arguments(ARG "" "PREFIX" "SOURCES" ${ARGN})
  set(sources ${ARG_SOURCES})
  if(NOT sources)
    file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
  endif()
  add_executable(${name} ${sources})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
  target_link_libraries(${name} PRIVATE anelm_test_support GTest::gmock_main ${ARG_UNPARSED_ARGUMENTS})
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O0>)
  gtest_discover_tests(${name} TEST_PREFIX "${ARG_PREFIX}" NO_PRETTY_VALUES
    DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300)
endfunction()

# anelm_example(NAME SOURCE dep...): a program in build/examples/.
function(anelm_example name source)
  add_executable(anelm_example_${name} ${source})
  target_link_libraries(anelm_example_${name} PRIVATE ${ARGN})
  set_target_properties(anelm_example_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/examples")
endfunction()

# anelm_export_only(SHARED_LIBRARY pattern...): hides every symbol that matches none of the globs.
function(anelm_export_only name)
  set(file "${CMAKE_CURRENT_BINARY_DIR}/${name}.exports")
  if(APPLE)
    list(TRANSFORM ARGN PREPEND _)
    list(JOIN ARGN "\n" text)
    target_link_options(${name} PRIVATE "LINKER:-exported_symbols_list,${file}")
  else()
    set(text "{ global: ${ARGN}; local: *; };")
    # gRPC's threads outlive every client, so dlclose() must leave their code in place.
    target_link_options(${name} PRIVATE "LINKER:--version-script=${file},-z,nodelete")
    # A sanitizer's runtime comes with the program.
    if(NOT ANELM_SANITIZE)
      target_link_options(${name} PRIVATE "LINKER:--no-undefined")
    endif()
  endif()
  file(CONFIGURE OUTPUT "${file}" CONTENT "${text}\n")
  set_property(TARGET ${name} APPEND PROPERTY LINK_DEPENDS "${file}")
endfunction()

function(anelm_add_folders)
  foreach(folder IN LISTS ARGN)
    add_subdirectory(${folder})
  endforeach()
endfunction()
