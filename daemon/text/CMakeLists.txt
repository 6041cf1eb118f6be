include(Rust)
anelm_rust_library(anelm_text_bridge bridge)

anelm_library(anelm_text
  PUBLIC anelm_base
  PRIVATE anelm_text_bridge nlohmann_json::nlohmann_json PkgConfig::xxhash)
