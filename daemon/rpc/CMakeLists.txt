anelm_library(anelm_rpc
  PUBLIC anelm_base anelm_chat anelm_config anelm_platform
  PRIVATE anelm_stubs anelm_health_messages gRPC::grpc++_reflection spdlog::spdlog)
# Nearly all of each file's compile time is gRPC's headers.
set_target_properties(anelm_rpc PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(
  admin_service.cc convert.cc describe_daemon.cc describe_model.cc embed_call.cc
  generate_messages.cc inference_service.cc metrics.cc model_service.cc services.cc
  session_service.cc PROPERTIES UNITY_GROUP services)
