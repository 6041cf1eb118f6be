anelm_library(anelm_hub
  PUBLIC anelm_base
  PRIVATE anelm_model anelm_text CURL::libcurl OpenSSL::Crypto nlohmann_json::nlohmann_json)
# Nearly all of each of these files' compile time is the JSON library's.
set_target_properties(anelm_hub PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(aliases.cc download_quota.cc model_options.cc pin.cc record.cc
  PROPERTIES UNITY_GROUP records)
set_source_files_properties(identity.cc removal.cc shared_blobs.cc PROPERTIES UNITY_GROUP files)
