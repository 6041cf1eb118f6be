anelm_library(anelm_base HOT
  PUBLIC absl::status absl::statusor absl::synchronization fmt::fmt Threads::Threads
  PRIVATE absl::cord)
set_source_files_properties(version.cc PROPERTIES
  COMPILE_DEFINITIONS ANELM_VERSION="${PROJECT_VERSION}")
