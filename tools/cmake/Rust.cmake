# Static libraries that cargo builds.

find_program(ANELM_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin" REQUIRED)

set(ANELM_RUST_TARGET "" CACHE STRING "The target triple for cargo, when cross-compiling")
if(NOT "$ENV{CARGO_TARGET_DIR}" STREQUAL "")
  get_filename_component(cargo_dir "$ENV{CARGO_TARGET_DIR}" ABSOLUTE)
  set(ANELM_CARGO_TARGET_DIR "${cargo_dir}" CACHE PATH "Where cargo builds" FORCE)
else()
  set(ANELM_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")
endif()

# anelm_rust_library(NAME FOLDER): the staticlib crate in FOLDER, whose library is called NAME.
function(anelm_rust_library name folder)
  get_filename_component(folder "${folder}" ABSOLUTE)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/src/*.rs")
  set(built "${ANELM_CARGO_TARGET_DIR}/${ANELM_RUST_TARGET}/release/lib${name}.a")
  # A copy, since other build trees may share cargo's folder.
  set(library "${CMAKE_ARCHIVE_OUTPUT_DIRECTORY}/lib${name}.a")
  set(flags --locked --release --target-dir "${ANELM_CARGO_TARGET_DIR}")
  if(ANELM_RUST_TARGET)
    list(APPEND flags --target "${ANELM_RUST_TARGET}")
  endif()
  add_custom_command(
    OUTPUT "${library}"
    COMMAND "${ANELM_CARGO}" build --quiet ${flags}
    COMMAND "${CMAKE_COMMAND}" -E copy "${built}" "${library}"
    DEPENDS ${sources} "${folder}/Cargo.toml" "${folder}/Cargo.lock"
    WORKING_DIRECTORY "${folder}"
    COMMENT "Building Rust library ${name}"
    VERBATIM)
  add_custom_target(${name}_cargo DEPENDS "${library}")
  add_library(${name} STATIC IMPORTED GLOBAL)
  set_target_properties(${name} PROPERTIES IMPORTED_LOCATION "${library}")
  target_link_libraries(${name} INTERFACE Threads::Threads ${CMAKE_DL_LIBS} m)
  add_dependencies(${name} ${name}_cargo)
endfunction()
