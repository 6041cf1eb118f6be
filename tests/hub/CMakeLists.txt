# Homebrew ships cpp-httplib as a header with a CMake config, Debian as a library with a .pc file.
find_package(httplib CONFIG QUIET)
if(httplib_FOUND)
  set(httplib httplib::httplib)
else()
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET cpp-httplib)
  set(httplib PkgConfig::HTTPLIB)
endif()

anelm_test(hub_test anelm_hub OpenSSL::Crypto ${httplib})
target_sources(hub_test PRIVATE fake_hub.cc)
