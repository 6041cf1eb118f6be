# Preloaded into the daemon by tests/e2e/test_disk_faults.py.
add_library(failing_disk MODULE failing_disk_linux.cc)
target_link_libraries(failing_disk PRIVATE ${CMAKE_DL_LIBS})
