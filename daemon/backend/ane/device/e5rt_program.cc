#include "daemon/backend/ane/device/e5rt_program.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "daemon/base/units.h"

namespace anelmd::ane {
namespace {

// With any other bit set, what the engine cannot take would move elsewhere without notice.
constexpr uint64_t kNeuralEngineOnly = 0x4;
constexpr uint32_t kHostMemory = 0;
constexpr uint64_t kQosUserInteractive = 0x21;
constexpr int32_t kDeviceLoadFailed = 13;
constexpr const char* kFunction = "main";
constexpr uint64_t kElementBytes = sizeof(uint16_t);

uint64_t ElementsOf(const std::vector<int64_t>& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

// Axes of length 1 do not affect the layout, so the runtime may add or drop them.
absl::Status CheckLayout(const E5rtApi& api, void* handle, const PortBinding& port) {
  constexpr uint64_t kMaxRank = 8;
  E5rtHandle desc(api.desc_release);
  RETURN_IF_ERROR(api.port_retain_desc(handle, desc.out()));
  uint64_t rank = 0;
  uint64_t bytes = 0;
  RETURN_IF_ERROR(api.desc_get_rank(desc.get(), &rank));
  RETURN_IF_ERROR(api.desc_get_size(desc.get(), &bytes));
  std::vector<uint64_t> lengths(std::min(rank, kMaxRank));
  std::vector<uint64_t> strides(lengths.size());
  for (size_t axis = 0; axis < lengths.size(); ++axis) {
    RETURN_IF_ERROR(api.desc_get_length(desc.get(), axis, &lengths[axis]));
    RETURN_IF_ERROR(api.desc_get_stride(desc.get(), axis, &strides[axis]));
  }

  const auto dense_in_units_of = [&](uint64_t stride) {
    for (size_t axis = lengths.size(); axis-- > 0; stride *= lengths[axis]) {
      if (lengths[axis] != 1 && strides[axis] != stride) return false;
    }
    return true;
  };
  std::vector<uint64_t> found = lengths;
  std::vector<uint64_t> expected(port.shape.begin(), port.shape.end());
  std::erase(found, 1U);
  std::erase(expected, 1U);
  // The unit of a stride is not documented. Bytes or elements, the size settles the type.
  if (found == expected && bytes == ElementsOf(port.shape) * kElementBytes &&
      (dense_in_units_of(kElementBytes) || dense_in_units_of(1))) {
    return absl::OkStatus();
  }
  return Error(Reason::kBackendFailed,
               "port '{}' should be dense fp16 of shape {}, but has shape {}, strides {} and {} "
               "bytes; use --backend cpu, and report this",
               port.name, port.shape, lengths, strides, bytes);
}

}  // namespace

absl::StatusOr<std::shared_ptr<const E5rtBuffer>> E5rtBuffer::Allocate(
    const E5rtApi& api, BufferId id, const std::vector<int64_t>& shape) {
  const uint64_t elements = ElementsOf(shape);
  const uint64_t bytes = RoundUp<uint64_t>(elements * kElementBytes, 64);
  E5rtHandle handle(api.buffer_release);
  RETURN_IF_ERROR(api.buffer_alloc(handle.out(), bytes, kHostMemory));
  void* data = nullptr;
  RETURN_IF_ERROR(api.buffer_get_data(handle.get(), &data));
  if (data == nullptr) {
    return Error(Reason::kOutOfMemory, "the Neural Engine has no {} for a buffer; unload a model",
                 FormatBytes(static_cast<int64_t>(bytes)));
  }
  std::memset(data, 0, bytes);
  return std::make_shared<const E5rtBuffer>(
      E5rtBuffer{id, shape, std::move(handle), {static_cast<uint16_t*>(data), elements}});
}

E5rtProgram::E5rtProgram(const E5rtApi& api, std::vector<PortBinding> ports)
    : api_(api), ports_(std::move(ports)) {}

absl::StatusOr<std::unique_ptr<E5rtProgram>> E5rtProgram::Compile(
    const E5rtApi& api, const CompiledFolder& folder, const std::vector<PortBinding>& ports) {
  std::unique_ptr<E5rtProgram> program(new E5rtProgram(api, ports));
  program->source_path_ = folder.source().string();
  program->cache_path_ = folder.path().string();
  RETURN_IF_ERROR(folder.Clear());

  // These three must last until the program is on the device.
  E5rtHandle config(api.config_release);
  E5rtHandle compiler(api.compiler_release);
  E5rtHandle options(api.options_release);
  RETURN_IF_ERROR(api.config_create(config.out()));
  RETURN_IF_ERROR(api.config_set_cache(config.get(), program->cache_path_.c_str()));
  RETURN_IF_ERROR(api.compiler_create(compiler.out(), config.get()));
  RETURN_IF_ERROR(api.options_create(options.out()));
  RETURN_IF_ERROR(api.options_set_devices(options.get(), kNeuralEngineOnly));
  RETURN_IF_ERROR(api.options_set_force(options.get(), 1));
  RETURN_IF_ERROR(api.options_set_segmenter(options.get(), "graph"));

  absl::Status compiled = api.compile(compiler.get(), program->source_path_.c_str(), options.get(),
                                      program->library_.out());
  if (FaultOf(compiled) == Fault::kThrew) return compiled;
  if (!compiled.ok()) {
    return DeviceError(Fault::kCompileFailed,
                       fmt::format("the Neural Engine's compiler refused a program ({}); use "
                                   "--backend cpu, and report this",
                                   MessageOf(compiled)));
  }
  folder.Stamp();
  RETURN_IF_ERROR(program->LoadFromLibrary());
  return program;
}

absl::StatusOr<std::unique_ptr<E5rtProgram>> E5rtProgram::Reopen(
    const E5rtApi& api, const std::filesystem::path& bundle,
    const std::vector<PortBinding>& ports) {
  std::unique_ptr<E5rtProgram> program(new E5rtProgram(api, ports));
  program->source_path_ = bundle.string();
  RETURN_IF_ERROR(api.library_open(program->library_.out(), program->source_path_.c_str()));
  RETURN_IF_ERROR(program->LoadFromLibrary());
  return program;
}

absl::Status E5rtProgram::LoadFromLibrary() {
  RETURN_IF_ERROR(api_.library_retain_function(library_.get(), kFunction, function_.out()));
  RETURN_IF_ERROR(api_.op_options_create(op_options_.out(), function_.get()));
  RETURN_IF_ERROR(api_.op_options_set_name(op_options_.get(), kFunction));
  RETURN_IF_ERROR(api_.op_options_set_allocate(op_options_.get(), 1));
  int32_t code = 0;
  const absl::Status loaded = api_.op_create(op_.out(), op_options_.get(), &code);
  if (code == kDeviceLoadFailed) return DeviceError(Fault::kNoSlot, MessageOf(loaded));
  RETURN_IF_ERROR(loaded);

  for (const PortBinding& port : ports_) {
    E5rtHandle& handle = port_handles_.emplace_back(api_.port_release);
    const bool input = port.direction == PortBinding::Direction::kInput;
    const auto& retain = input ? api_.op_retain_input : api_.op_retain_output;
    absl::Status retained = retain(op_.get(), port.name.c_str(), handle.out());
    if (FaultOf(retained) == Fault::kThrew) return retained;
    RETURN_IF_ERROR(WithContext(retained, fmt::format("the program has no {} '{}'",
                                                      input ? "input" : "output", port.name)));
    if (api_.describes_ports()) RETURN_IF_ERROR(CheckLayout(api_, handle.get(), port));
  }
  return absl::OkStatus();
}

absl::Status E5rtProgram::Bind(Buffers buffers) {
  buffers_ = std::move(buffers);
  for (size_t i = 0; i < ports_.size(); ++i) {
    const E5rtBuffer& buffer = *buffers_.at(ports_[i].buffer);
    RETURN_IF_ERROR(api_.port_bind(port_handles_[i].get(), buffer.handle.get()));
  }
  RETURN_IF_ERROR(api_.stream_create(stream_.out()));
  return api_.stream_encode(stream_.get(), op_.get());
}

absl::Status E5rtProgram::Execute() {
  // Core ML sets this before every run, and setting it once was found slower after an idle spell.
  // It is only a hint, so a refusal is no failure.
  if (api_.stream_set_qos.present()) {
    absl::Status hinted = api_.stream_set_qos(stream_.get(), kQosUserInteractive);
    if (FaultOf(hinted) == Fault::kThrew) return hinted;
  }
  return api_.stream_execute(stream_.get());
}

}  // namespace anelmd::ane
