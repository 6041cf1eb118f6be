anelm_library(anelm_hub
  PUBLIC anelm_base
  PRIVATE anelm_model anelm_text absl::strings CURL::libcurl OpenSSL::Crypto
    nlohmann_json::nlohmann_json)
