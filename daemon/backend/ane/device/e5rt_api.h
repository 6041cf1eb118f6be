#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "daemon/base/status.h"

namespace anelmd::ane {

// What every e5rt function has in common, whatever its arguments.
class E5rtSymbol {
 public:
  using LastError = const char* (*)();

  E5rtSymbol(const char* name, void* address, LastError last_error)
      : address_(address), name_(name), last_error_(last_error) {}

  [[nodiscard]] bool present() const { return address_ != nullptr; }

 protected:
  [[nodiscard]] absl::Status Failed(int32_t code) const;
  [[nodiscard]] absl::Status Threw() const;  // only while an exception is being handled

  void* address_;

 private:
  const char* name_;
  LastError last_error_;
};

// An e5rt function, with its status code or exception turned into a status.
template <typename... Args>
class E5rtFunction : public E5rtSymbol {
 public:
  explicit E5rtFunction(const E5rtSymbol& symbol) : E5rtSymbol(symbol) {}

  absl::Status operator()(Args... args, int32_t* code_out = nullptr) const {
    try {
      // Sources differ on whether the result has 32 or 64 bits; on arm64 this reads either.
      const int32_t code = reinterpret_cast<int32_t (*)(Args...)>(address_)(args...);
      if (code_out != nullptr) *code_out = code;
      return code == 0 ? absl::OkStatus() : Failed(code);
    } catch (...) {
      return Threw();
    }
  }
};

// Owns one e5rt object, or none.
class E5rtHandle {
 public:
  explicit E5rtHandle(const E5rtFunction<void**>& release) : release_(&release) {}
  E5rtHandle(E5rtHandle&& other) noexcept
      : release_(other.release_), object_(std::exchange(other.object_, nullptr)) {}
  E5rtHandle& operator=(E5rtHandle&&) = delete;
  ~E5rtHandle() {
    if (object_ != nullptr) (*release_)(&object_).IgnoreError();
  }

  [[nodiscard]] void* get() const { return object_; }
  [[nodiscard]] void** out() { return &object_; }

 private:
  const E5rtFunction<void**>* release_;
  void* object_ = nullptr;
};

// The private C interface through which macOS compiles and runs Neural Engine programs. Creators
// take their result first; compile, retain and get take it last.
class E5rtApi {
 public:
  // The library is never closed, since its threads may outlive any use of it.
  static absl::StatusOr<std::unique_ptr<const E5rtApi>> Open(const std::filesystem::path& library);

  // The chip that the library imitates, if it is the simulator.
  [[nodiscard]] std::optional<std::string> SimulatedChip() const;

  // Whether all of the tensor descriptor functions are present.
  [[nodiscard]] bool describes_ports() const;

 private:
  explicit E5rtApi(void* library) : library_(library) {}

  E5rtSymbol Optional(const char* name) const;
  E5rtSymbol Required(const char* name);

  // Declared first, since the functions below are found as they are initialised.
  void* library_;
  const char* first_missing_ = nullptr;

 public:
  using Create = E5rtFunction<void**>;
  using CreateFrom = E5rtFunction<void**, void*>;
  using Release = E5rtFunction<void**>;
  using Retain = E5rtFunction<void*, const char*, void**>;
  using SetText = E5rtFunction<void*, const char*>;
  using SetFlag = E5rtFunction<void*, int>;
  using SetNumber = E5rtFunction<void*, uint64_t>;
  using GetOfAxis = E5rtFunction<void*, uint64_t, uint64_t*>;

  Create config_create{Required("e5rt_e5_compiler_config_options_create")};
  SetText config_set_cache{Required("e5rt_e5_compiler_config_options_set_cache_bundle_location")};
  Release config_release{Required("e5rt_e5_compiler_config_options_release")};

  Create options_create{Required("e5rt_e5_compiler_options_create")};
  SetNumber options_set_devices{Required("e5rt_e5_compiler_options_set_compute_device_types_mask")};
  SetFlag options_set_force{Required("e5rt_e5_compiler_options_set_force_recompilation")};
  SetText options_set_segmenter{Required("e5rt_e5_compiler_options_set_segmenter")};
  Release options_release{Required("e5rt_e5_compiler_options_release")};

  CreateFrom compiler_create{Required("e5rt_e5_compiler_create_with_config")};
  E5rtFunction<void*, const char*, void*, void**> compile{Required("e5rt_e5_compiler_compile")};
  Release compiler_release{Required("e5rt_e5_compiler_release")};

  E5rtFunction<void**, const char*> library_open{Optional("e5rt_program_library_create")};
  Retain library_retain_function{Required("e5rt_program_library_retain_program_function")};
  Release library_release{Required("e5rt_program_library_release")};
  Release function_release{Required("e5rt_program_function_release")};

  CreateFrom op_options_create{
      Required("e5rt_precompiled_compute_op_create_options_create_with_program_function")};
  SetText op_options_set_name{
      Required("e5rt_precompiled_compute_op_create_options_set_operation_name")};
  SetFlag op_options_set_allocate{
      Required("e5rt_precompiled_compute_op_create_options_set_allocate_intermediate_buffers")};
  Release op_options_release{Required("e5rt_precompiled_compute_op_create_options_release")};

  CreateFrom op_create{Required(
      "e5rt_execution_stream_operation_create_precompiled_compute_operation_with_options")};
  Retain op_retain_input{Required("e5rt_execution_stream_operation_retain_input_port")};
  Retain op_retain_output{Required("e5rt_execution_stream_operation_retain_output_port")};
  Release op_release{Required("e5rt_execution_stream_operation_release")};

  E5rtFunction<void**, uint64_t, uint32_t> buffer_alloc{Required("e5rt_buffer_object_alloc")};
  E5rtFunction<void*, void**> buffer_get_data{Required("e5rt_buffer_object_get_data_ptr")};
  Release buffer_release{Required("e5rt_buffer_object_release")};

  E5rtFunction<void*, void*> port_bind{Required("e5rt_io_port_bind_buffer_object")};
  E5rtFunction<void*, void**> port_retain_desc{Optional("e5rt_io_port_retain_tensor_desc")};
  Release port_release{Required("e5rt_io_port_release")};

  E5rtFunction<void*, uint64_t*> desc_get_rank{Optional("e5rt_tensor_desc_get_rank")};
  E5rtFunction<void*, uint64_t*> desc_get_size{Optional("e5rt_tensor_desc_get_size")};
  GetOfAxis desc_get_length{Optional("e5rt_tensor_desc_get_dimension_length")};
  GetOfAxis desc_get_stride{Optional("e5rt_tensor_desc_get_dimension_stride")};
  Release desc_release{Optional("e5rt_tensor_desc_release")};

  Create stream_create{Required("e5rt_execution_stream_create")};
  E5rtFunction<void*, void*> stream_encode{Required("e5rt_execution_stream_encode_operation")};
  SetNumber stream_set_qos{Optional("e5rt_execution_stream_set_quality_of_service")};
  E5rtFunction<void*> stream_execute{Required("e5rt_execution_stream_execute_sync")};
  Release stream_release{Required("e5rt_execution_stream_release")};
};

}  // namespace anelmd::ane
