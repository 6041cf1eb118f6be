# anelm_protoc(OUTPUTS_VARIABLE SUFFIX OUT_OPTION proto...): generates NAME.SUFFIX.{cc,h}.
function(anelm_protoc outputs suffix out_option)
  list(TRANSFORM ARGN REPLACE "\\.proto$" ".${suffix}.cc" OUTPUT_VARIABLE sources)
  list(TRANSFORM ARGN REPLACE "\\.proto$" ".${suffix}.h" OUTPUT_VARIABLE headers)
  set(files ${sources} ${headers})
  list(TRANSFORM files PREPEND "${CMAKE_CURRENT_BINARY_DIR}/")
  add_custom_command(
    OUTPUT ${files}
    COMMAND protobuf::protoc --proto_path=. "${out_option}=${CMAKE_CURRENT_BINARY_DIR}"
            "--plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>" ${ARGN}
    DEPENDS ${ARGN}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Generating ${suffix} sources")
  set(${outputs} ${files} PARENT_SCOPE)
endfunction()

function(anelm_generated_library name)
  add_library(${name} STATIC ${ARGN})
  target_include_directories(${name} SYSTEM PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>")
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf)
  target_compile_options(${name} PRIVATE -w)
endfunction()

file(GLOB protos CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" anelm/v1/*.proto)

anelm_protoc(messages pb --cpp_out ${protos})
anelm_generated_library(anelm_messages ${messages})

anelm_protoc(stubs grpc.pb --grpc_out ${protos})
anelm_generated_library(anelm_stubs ${stubs})
target_link_libraries(anelm_stubs PUBLIC anelm_messages gRPC::grpc++)
# One translation unit, so that gRPC's headers are parsed once.
set_target_properties(anelm_stubs PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

anelm_protoc(health pb --cpp_out grpc/health/v1/health.proto)
anelm_generated_library(anelm_health_messages ${health})
