anelm_library(anelm_store
  PUBLIC anelm_base anelm_engine anelm_text
  PRIVATE SQLite::SQLite3 PkgConfig::xxhash)
