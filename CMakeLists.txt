cmake_minimum_required(VERSION 3.25)
project(anelm VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "A language-model service for a whole machine")

option(ANELM_TESTS "Build the tests" ON)
option(ANELM_WERROR "Treat compiler warnings as errors" OFF)
option(ANELM_FUZZ "Build for libFuzzer; needs clang" OFF)
set(ANELM_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/tools/cmake")
include(Toolchain)
include(Dependencies)
include(Targets)

add_subdirectory(proto)
add_subdirectory(daemon)
anelm_add_folders(client/cpp tools/common tools/anelmctl tools/gateway tools/bench)

if(ANELM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(PROJECT_IS_TOP_LEVEL)
  include(Install)
  include(Packages)
endif()
