find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

anelm_add_folders(support sim base platform config model text backend worker engine hub loader store chat rpc scripted
  client conformance fuzz soak)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_subdirectory(faults)
  # Last, since it may add to every program.
  add_subdirectory(tsan EXCLUDE_FROM_ALL)
endif()
