anelm_test(store_test anelm_store SQLite::SQLite3)
