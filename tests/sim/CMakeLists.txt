add_subdirectory(mil)
add_subdirectory(e5rt)
