# CPack's .deb and tarball. tools/package runs it.

string(TOLOWER "${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}" CPACK_SYSTEM_NAME)
set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_CONTACT "The anelm authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "${PROJECT_DESCRIPTION}")
set(CPACK_PACKAGE_DESCRIPTION "One daemon holds the models and every conversation's KV cache, and apps
stream tokens from it. With the command-line tools and the C and C++ SDKs.")
set(CPACK_PACKAGE_DIRECTORY "${PROJECT_BINARY_DIR}/packages")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

# For finish.cmake. Code from these headers is in our programs even where no library of theirs is.
foreach(header IN ITEMS absl/base/config.h CLI/CLI.hpp fmt/core.h google/protobuf/message.h
    grpcpp/grpcpp.h httplib.h nlohmann/json.hpp spdlog/spdlog.h toml++/toml.h)
  unset(found)
  find_file(found "${header}" NO_CACHE)
  if(found)
    list(APPEND CPACK_ANELM_HEADERS "${found}")
  endif()
endforeach()
set(CPACK_ANELM_CARGO "${ANELM_CARGO}")
set(CPACK_ANELM_LIBDIR "${CMAKE_INSTALL_LIBDIR}")
set(CPACK_PRE_BUILD_SCRIPTS "${PROJECT_SOURCE_DIR}/tools/packaging/finish.cmake")

include(CPack)
