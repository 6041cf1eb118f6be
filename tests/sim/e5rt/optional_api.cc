// The functions that a caller must be able to do without (rule 1).
#include "tests/sim/control/environment.h"
#include "tests/sim/e5rt/api.h"
#include "tests/sim/e5rt/objects.h"

namespace sim {
namespace {

bool IsHidden(const std::string& function) {
  const std::string hidden = Setting("HIDE");
  return hidden == "all" || ("," + hidden + ",").find("," + function + ",") != std::string::npos;
}

int32_t CallUnlessHidden(const char* function, const std::function<void()>& body) {
  return Call(function, [&] {
    Require(!IsHidden(function), kInvalidOperation, kNoRule, "the function is not supported");
    body();
  });
}

uint64_t BytesIn(const Shape& shape) { return ElementCount(shape) * sizeof(Half); }

Shape AxesFrom(void* description, uint64_t axis) {
  const Shape shape = Get<TensorDescription>(description)->shape;
  Require(axis < shape.size(), kOutOfBounds, 3, "there is no axis " + std::to_string(axis));
  return {shape.begin() + static_cast<int64_t>(axis), shape.end()};
}

}  // namespace

extern "C" {

const char* e5rt_get_last_error_message() {
  return IsHidden(__func__) ? nullptr : LastError().c_str();
}

int32_t e5rt_e5_compiler_config_options_set_bundle_cache_apfs_purgeable(void* config, int /*on*/) {
  return CallUnlessHidden(__func__, [&] { Get<CompilerConfig>(config); });
}

int32_t e5rt_e5_compiler_options_get_compute_device_types_mask(void* options, uint64_t* out) {
  return CallUnlessHidden(__func__, [&] { *NotNull(out) = Get<CompilerOptions>(options)->mask; });
}

int32_t e5rt_program_library_create(void** out, const char* bundle_path) {
  return CallUnlessHidden(__func__, [&] {
    std::shared_ptr<Compiled> compiled;
    Unlocked([&] { compiled = Reopen(NotNull(bundle_path)); });
    Create<Library>(out)->compiled = compiled;
  });
}

int32_t e5rt_execution_stream_reset(void* stream) {
  return CallUnlessHidden(__func__, [&] { Get<Stream>(stream)->Reset(); });
}

int32_t e5rt_execution_stream_operation_prepare_op_for_encode(void* operation) {
  return CallUnlessHidden(__func__, [&] { Get<Operation>(operation)->Prepare(); });
}

int32_t e5rt_execution_stream_set_quality_of_service(void* stream, uint64_t quality) {
  return CallUnlessHidden(__func__, [&] {
    Get<Stream>(stream)->RequireIdle();
    const std::set<uint64_t> classes = {0x21, 0x19, 0x15, 0x11, 0x09};
    Require(classes.contains(quality), kInvalidArgument, 3, "that is not a Darwin QoS class");
  });
}

int32_t e5rt_io_port_retain_tensor_desc(void* port, void** out) {
  return CallUnlessHidden(__func__, [&] {
    const auto source = Get<IoPort>(port);
    const Shape& shape = source->Owner().port(source->index).shape;
    Create<TensorDescription>(out)->shape = shape;
  });
}

int32_t e5rt_tensor_desc_release(void** description) {
  return CallUnlessHidden(__func__, [&] { Release(description, TensorDescription::kKind); });
}

int32_t e5rt_tensor_desc_get_rank(void* description, uint64_t* out) {
  return CallUnlessHidden(
      __func__, [&] { *NotNull(out) = Get<TensorDescription>(description)->shape.size(); });
}

int32_t e5rt_tensor_desc_get_size(void* description, uint64_t* out) {
  return CallUnlessHidden(
      __func__, [&] { *NotNull(out) = BytesIn(Get<TensorDescription>(description)->shape); });
}

int32_t e5rt_tensor_desc_get_dimension_length(void* description, uint64_t axis, uint64_t* out) {
  return CallUnlessHidden(__func__, [&] { *NotNull(out) = AxesFrom(description, axis).front(); });
}

int32_t e5rt_tensor_desc_get_dimension_stride(void* description, uint64_t axis, uint64_t* out) {
  return CallUnlessHidden(__func__, [&] {
    const Shape axes = AxesFrom(description, axis);
    *NotNull(out) = BytesIn(axes) / axes.front();
  });
}

int32_t e5rt_buffer_object_get_size(void* buffer, uint64_t* out) {
  return CallUnlessHidden(__func__, [&] { *NotNull(out) = Get<Buffer>(buffer)->bytes; });
}

}  // extern "C"
}  // namespace sim
