anelm_library(anelm_rpc
  PUBLIC anelm_base anelm_config anelm_platform
  PRIVATE anelm_stubs anelm_health_messages gRPC::grpc++_reflection spdlog::spdlog)
