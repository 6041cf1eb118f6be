# What anelmctl and anelm-gateway must read alike.
anelm_library(anelm_tools_common
  PUBLIC anelm::anelm fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto)
