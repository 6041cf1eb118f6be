// The functions that every system has (rules 1 and 3).
#include "tests/sim/e5rt/api.h"

#include "tests/sim/control/environment.h"
#include "tests/sim/e5rt/objects.h"

namespace sim {
namespace {

void RequireName(const char* name, const std::string& only, const std::string& what) {
  Require(NotNull(name) == only, kInvalidArgument, 3, "the only " + what + " is '" + only + "'");
}

void RetainPort(void* operation, const char* name, bool input, void** out) {
  const auto owner = Get<Operation>(operation);
  const size_t index = owner->FindPort(NotNull(name), input);
  const auto port = Create<IoPort>(out);
  port->operation = owner;
  port->index = index;
}

}  // namespace

extern "C" {

const char* anelm_sim_chip() {
  static constexpr const char* kBrands[] = {"Apple M1", "Apple M2", "Apple M3", "Apple M4"};
  return kBrands[static_cast<int>(ProgramOptions().chip) - 1];
}

int32_t e5rt_e5_compiler_config_options_create(void** out) {
  return Call(__func__, [&] { Create<CompilerConfig>(out); });
}

int32_t e5rt_e5_compiler_config_options_set_cache_bundle_location(void* config,
                                                                  const char* folder) {
  return Call(__func__, [&] { Get<CompilerConfig>(config)->cache = NotNull(folder); });
}

int32_t e5rt_e5_compiler_config_options_release(void** config) {
  return Call(__func__, [&] { Release(config, CompilerConfig::kKind); });
}

int32_t e5rt_e5_compiler_create_with_config(void** out, void* config) {
  return Call(__func__, [&] {
    const auto settings = Get<CompilerConfig>(config);
    Create<Compiler>(out)->cache = settings->cache;
  });
}

int32_t e5rt_e5_compiler_release(void** compiler) {
  return Call(__func__, [&] { Release(compiler, Compiler::kKind); });
}

int32_t e5rt_e5_compiler_options_create(void** out) {
  return Call(__func__, [&] { Create<CompilerOptions>(out); });
}

int32_t e5rt_e5_compiler_options_set_compute_device_types_mask(void* options, uint64_t mask) {
  return Call(__func__, [&] {
    const auto settings = Get<CompilerOptions>(options);
    Require(mask == kNeuralEngineOnly, kInvalidArgument, 3, "the device mask must be 0x4");
    settings->mask = mask;
  });
}

int32_t e5rt_e5_compiler_options_set_force_recompilation(void* options, int on) {
  return Call(__func__, [&] { Get<CompilerOptions>(options)->force = on != 0; });
}

int32_t e5rt_e5_compiler_options_set_segmenter(void* options, const char* name) {
  return Call(__func__, [&] {
    const auto settings = Get<CompilerOptions>(options);
    RequireName(name, "graph", "segmenter");
    settings->has_segmenter = true;
  });
}

int32_t e5rt_e5_compiler_options_release(void** options) {
  return Call(__func__, [&] { Release(options, CompilerOptions::kKind); });
}

int32_t e5rt_e5_compiler_compile(void* compiler, const char* mil_path, void* options, void** out) {
  return Call(__func__, [&] {
    const std::string cache = Get<Compiler>(compiler)->cache;
    const CompilerOptions settings = *Get<CompilerOptions>(options);
    Require(settings.mask == kNeuralEngineOnly && settings.has_segmenter, kInvalidArgument, 3,
            "the device mask and the segmenter must be set");
    std::shared_ptr<Compiled> compiled;
    Unlocked([&] { compiled = Compile(NotNull(mil_path), cache, settings.force); });
    Create<Library>(out)->compiled = compiled;
  });
}

int32_t e5rt_program_library_retain_program_function(void* library, const char* name, void** out) {
  return Call(__func__, [&] {
    const auto owner = Get<Library>(library);
    RequireName(name, "main", "function");
    Create<Function>(out)->compiled = owner->compiled;
  });
}

int32_t e5rt_program_library_release(void** library) {
  return Call(__func__, [&] { Release(library, Library::kKind); });
}

int32_t e5rt_program_function_release(void** function) {
  return Call(__func__, [&] { Release(function, Function::kKind); });
}

int32_t e5rt_precompiled_compute_op_create_options_create_with_program_function(void** out,
                                                                                void* function) {
  return Call(__func__, [&] {
    const auto chosen = Get<Function>(function);
    Create<OperationOptions>(out)->function = chosen;
  });
}

int32_t e5rt_precompiled_compute_op_create_options_set_operation_name(void* options,
                                                                      const char* name) {
  return Call(__func__, [&] {
    Get<OperationOptions>(options);
    NotNull(name);
  });
}

int32_t e5rt_precompiled_compute_op_create_options_set_allocate_intermediate_buffers(void* options,
                                                                                     int on) {
  return Call(__func__, [&] { Get<OperationOptions>(options)->allocate_intermediates = on != 0; });
}

int32_t e5rt_precompiled_compute_op_create_options_release(void** options) {
  return Call(__func__, [&] { Release(options, OperationOptions::kKind); });
}

int32_t e5rt_execution_stream_operation_create_precompiled_compute_operation_with_options(
    void** out, void* options) {
  return Call(__func__, [&] {
    const auto settings = Get<OperationOptions>(options);
    Require(!settings->function->released, kInvalidArgument, 2, "the function was released");
    Require(settings->allocate_intermediates, kInvalidArgument, 3,
            "the operation must allocate its intermediate buffers");
    Publish(out, Operation::kKind, std::make_shared<Operation>(settings->function->compiled));
  });
}

int32_t e5rt_execution_stream_operation_retain_input_port(void* operation, const char* name,
                                                          void** out) {
  return Call(__func__, [&] { RetainPort(operation, name, /*input=*/true, out); });
}

int32_t e5rt_execution_stream_operation_retain_output_port(void* operation, const char* name,
                                                           void** out) {
  return Call(__func__, [&] { RetainPort(operation, name, /*input=*/false, out); });
}

int32_t e5rt_execution_stream_operation_release(void** operation) {
  return Call(__func__, [&] { Release(operation, Operation::kKind); });
}

int32_t e5rt_buffer_object_alloc(void** out, uint64_t bytes, uint32_t type) {
  return Call(__func__, [&] {
    Require(type <= 2, kInvalidArgument, 3, "Invalid BufferType");
    Publish(out, Buffer::kKind, std::make_shared<Buffer>(bytes));
  });
}

int32_t e5rt_buffer_object_get_data_ptr(void* buffer, void** out) {
  return Call(__func__, [&] { *NotNull(out) = Get<Buffer>(buffer)->data; });
}

int32_t e5rt_buffer_object_release(void** buffer) {
  return Call(__func__, [&] { Release(buffer, Buffer::kKind); });
}

int32_t e5rt_io_port_bind_buffer_object(void* port, void* buffer) {
  return Call(__func__, [&] {
    const auto target = Get<IoPort>(port);
    target->Owner().Bind(target->index, Get<Buffer>(buffer));
  });
}

int32_t e5rt_io_port_release(void** port) {
  return Call(__func__, [&] { Release(port, IoPort::kKind); });
}

int32_t e5rt_execution_stream_create(void** out) {
  return Call(__func__, [&] { Create<Stream>(out); });
}

int32_t e5rt_execution_stream_encode_operation(void* stream, void* operation) {
  return Call(__func__, [&] { Get<Stream>(stream)->Encode(Get<Operation>(operation)); });
}

int32_t e5rt_execution_stream_execute_sync(void* stream) {
  return Call(__func__, [&] { Get<Stream>(stream)->Execute(); });
}

int32_t e5rt_execution_stream_release(void** stream) {
  return Call(__func__, [&] { Release(stream, Stream::kKind); });
}

}  // extern "C"
}  // namespace sim
