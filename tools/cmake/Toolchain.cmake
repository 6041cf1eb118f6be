# Language level, warnings and build speed-ups that every target shares.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# Time goes to the few folders marked HOT in anelm_library(). The rest waits on them, and
# builds much sooner at -O1.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")

# Contraction would let the compiler fuse a*b+c in one kernel and not in its twin, and logits
# must have the same bits on every path.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
if(ANELM_WERROR)
  add_compile_options(-Werror)
endif()

if(ANELM_SANITIZE)
  add_compile_options(-fsanitize=${ANELM_SANITIZE} -fno-sanitize-recover=all
    -fno-omit-frame-pointer -g1)
  # Our C programs load C++ libraries, which need the sanitizers' runtime for C++.
  add_link_options(-fsanitize=${ANELM_SANITIZE} $<$<LINK_LANG_AND_ID:C,Clang>:--driver-mode=g++>)
endif()

find_program(ANELM_CCACHE ccache)
if(ANELM_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${ANELM_CCACHE}")
endif()

include(CheckLinkerFlag)
if(NOT APPLE AND NOT CMAKE_CROSSCOMPILING)
  check_linker_flag(CXX -fuse-ld=mold ANELM_HAVE_MOLD)
  if(ANELM_HAVE_MOLD)
    add_link_options(-fuse-ld=mold)
  endif()
endif()
