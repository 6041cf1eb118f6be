// The C functions that the simulator exports. Each e5rt function but the last returns a status.
#pragma once

#include <cstdint>

extern "C" {

// The simulated chip's brand string, such as "Apple M1". The real library has no such function.
const char* anelm_sim_chip();

int32_t e5rt_e5_compiler_config_options_create(void** out);
int32_t e5rt_e5_compiler_config_options_set_cache_bundle_location(void* config, const char* folder);
int32_t e5rt_e5_compiler_config_options_release(void** config);
int32_t e5rt_e5_compiler_create_with_config(void** out, void* config);
int32_t e5rt_e5_compiler_release(void** compiler);
int32_t e5rt_e5_compiler_options_create(void** out);
int32_t e5rt_e5_compiler_options_set_compute_device_types_mask(void* options, uint64_t mask);
int32_t e5rt_e5_compiler_options_set_force_recompilation(void* options, int on);
int32_t e5rt_e5_compiler_options_set_segmenter(void* options, const char* name);
int32_t e5rt_e5_compiler_options_release(void** options);
int32_t e5rt_e5_compiler_compile(void* compiler, const char* mil_path, void* options, void** out);
int32_t e5rt_program_library_retain_program_function(void* library, const char* name, void** out);
int32_t e5rt_program_library_release(void** library);
int32_t e5rt_program_function_release(void** function);
int32_t e5rt_precompiled_compute_op_create_options_create_with_program_function(void** out,
                                                                                void* function);
int32_t e5rt_precompiled_compute_op_create_options_set_operation_name(void* options,
                                                                      const char* name);
int32_t e5rt_precompiled_compute_op_create_options_set_allocate_intermediate_buffers(void* options,
                                                                                     int on);
int32_t e5rt_precompiled_compute_op_create_options_release(void** options);
int32_t e5rt_execution_stream_operation_create_precompiled_compute_operation_with_options(
    void** out, void* options);
int32_t e5rt_execution_stream_operation_retain_input_port(void* operation, const char* name,
                                                          void** out);
int32_t e5rt_execution_stream_operation_retain_output_port(void* operation, const char* name,
                                                           void** out);
int32_t e5rt_execution_stream_operation_release(void** operation);
int32_t e5rt_buffer_object_alloc(void** out, uint64_t bytes, uint32_t type);
int32_t e5rt_buffer_object_get_data_ptr(void* buffer, void** out);
int32_t e5rt_buffer_object_release(void** buffer);
int32_t e5rt_io_port_bind_buffer_object(void* port, void* buffer);
int32_t e5rt_io_port_release(void** port);
int32_t e5rt_execution_stream_create(void** out);
int32_t e5rt_execution_stream_encode_operation(void* stream, void* operation);
int32_t e5rt_execution_stream_execute_sync(void* stream);
int32_t e5rt_execution_stream_release(void** stream);

// Optional: libe5rt_sim_minimal.so has none of these.
int32_t e5rt_e5_compiler_config_options_set_bundle_cache_apfs_purgeable(void* config, int on);
int32_t e5rt_e5_compiler_options_get_compute_device_types_mask(void* options, uint64_t* out);
int32_t e5rt_program_library_create(void** out, const char* bundle_path);
int32_t e5rt_execution_stream_reset(void* stream);
int32_t e5rt_execution_stream_operation_prepare_op_for_encode(void* operation);
int32_t e5rt_execution_stream_set_quality_of_service(void* stream, uint64_t quality);
int32_t e5rt_io_port_retain_tensor_desc(void* port, void** out);
int32_t e5rt_tensor_desc_release(void** description);
int32_t e5rt_tensor_desc_get_rank(void* description, uint64_t* out);
int32_t e5rt_tensor_desc_get_size(void* description, uint64_t* out);
int32_t e5rt_tensor_desc_get_dimension_length(void* description, uint64_t axis, uint64_t* out);
int32_t e5rt_tensor_desc_get_dimension_stride(void* description, uint64_t axis, uint64_t* out);
int32_t e5rt_buffer_object_get_size(void* buffer, uint64_t* out);
const char* e5rt_get_last_error_message();

}  // extern "C"
