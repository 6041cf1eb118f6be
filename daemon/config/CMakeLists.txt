anelm_library(anelm_config
  PUBLIC anelm_base anelm_platform
  PRIVATE absl::strings nlohmann_json::nlohmann_json spdlog::spdlog tomlplusplus::tomlplusplus)
