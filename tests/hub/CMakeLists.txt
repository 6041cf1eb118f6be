# Homebrew ships cpp-httplib as a header with a CMake config, Debian as a library with a .pc file.
find_package(httplib CONFIG QUIET)
if(httplib_FOUND)
  set(httplib httplib::httplib)
else()
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET cpp-httplib)
  set(httplib PkgConfig::HTTPLIB)
endif()

add_library(fake_hub STATIC fake_hub.cc)
target_link_libraries(fake_hub PRIVATE anelm_test_support anelm_hub OpenSSL::Crypto ${httplib})
target_compile_options(fake_hub PRIVATE $<$<CONFIG:Release>:-O0>)

anelm_test(hub_test anelm_hub fake_hub)
