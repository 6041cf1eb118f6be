anelm_library(anelm_config
  PUBLIC anelm_base anelm_platform
  PRIVATE absl::strings spdlog::spdlog tomlplusplus::tomlplusplus)
