# What `cmake --install` lays out. Nothing in it holds the prefix, so it can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(programs anelmd anelmctl anelm-gateway anelm-bench)
set(libraries anelm_shared anelm_c)
set_target_properties(${programs} anelm-worker ${libraries} PROPERTIES
  INSTALL_RPATH_USE_LINK_PATH ON)
set_target_properties(anelm_c PROPERTIES INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>")

install(TARGETS ${programs})
# Where anelmd looks for it.
cmake_path(REPLACE_FILENAME CMAKE_INSTALL_BINDIR libexec OUTPUT_VARIABLE libexec)
install(TARGETS anelm-worker DESTINATION "${libexec}")
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DOCDIR}")
install(DIRECTORY proto/anelm DESTINATION "${CMAKE_INSTALL_DATADIR}/anelm/proto")

# The C header has a folder of its own, since a folder can hold only one module map.
set(c_headers "${CMAKE_INSTALL_INCLUDEDIR}/anelm-c")
install(TARGETS anelm_shared EXPORT anelm INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(TARGETS anelm_c EXPORT anelm INCLUDES DESTINATION "${c_headers}")
install(DIRECTORY client/cpp/include/anelm TYPE INCLUDE)
install(DIRECTORY client/cpp/c/include/ DESTINATION "${c_headers}")

set(generated "${PROJECT_BINARY_DIR}/packaging")
set(config_folder "${CMAKE_INSTALL_LIBDIR}/cmake/anelm")
install(EXPORT anelm NAMESPACE anelm:: FILE anelmConfig.cmake DESTINATION "${config_folder}")
write_basic_package_version_file("${generated}/anelmConfigVersion.cmake"
  COMPATIBILITY SameMajorVersion)
install(FILES "${generated}/anelmConfigVersion.cmake" DESTINATION "${config_folder}")

file(RELATIVE_PATH include_from_lib "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(tools/packaging/anelm.pc.in "${generated}/anelm.pc" @ONLY)
install(FILES "${generated}/anelm.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

add_custom_target(installable ALL)
add_dependencies(installable ${programs} anelm-worker ${libraries})

# anelm_completion(SHELL FILE): the script that anelmctl prints, as FILE under share/.
function(anelm_completion shell file)
  cmake_path(GET file FILENAME name)
  cmake_path(GET file PARENT_PATH folder)
  add_custom_command(OUTPUT "${generated}/${name}"
    COMMAND anelmctl completion ${shell} > "${generated}/${name}" DEPENDS anelmctl VERBATIM)
  add_custom_target(${shell}_completion DEPENDS "${generated}/${name}")
  add_dependencies(installable ${shell}_completion)
  install(FILES "${generated}/${name}" DESTINATION "${CMAKE_INSTALL_DATADIR}/${folder}")
endfunction()
if(NOT CMAKE_CROSSCOMPILING)
  anelm_completion(bash bash-completion/completions/anelmctl)
  anelm_completion(zsh zsh/site-functions/_anelmctl)
endif()
