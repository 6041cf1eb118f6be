#include "daemon/backend/ane/device/e5rt_device.h"

#include <fmt/ranges.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <set>
#include <unordered_map>

#include "daemon/backend/ane/device/blocks.h"
#include "daemon/backend/ane/device/e5rt_program.h"
#include "daemon/base/units.h"
#include "daemon/platform/memory.h"
#include "daemon/platform/neural_engine.h"
#include "daemon/platform/thread.h"

namespace anelmd::ane {
namespace {

constexpr size_t kMaxRank = 5;
constexpr int64_t kMaxBufferElements = 2 * kGiB;

class LocalStaging : public Staging {
 public:
  LocalStaging(PageBuffer memory, size_t elements)
      : memory_(std::move(memory)), elements_(elements) {}

  [[nodiscard]] std::span<uint16_t> data() const override {
    return {reinterpret_cast<uint16_t*>(memory_.data()), elements_};
  }

 private:
  PageBuffer memory_;
  size_t elements_;
};

bool IsValidShape(const std::vector<int64_t>& shape) {
  int64_t room = kMaxBufferElements;
  for (const int64_t length : shape) {
    if (length < 1 || length > room) return false;
    room /= length;
  }
  return !shape.empty() && shape.size() <= kMaxRank;
}

absl::Status CheckPorts(const std::vector<PortBinding>& ports,
                        const E5rtProgram::Buffers& existing) {
  std::map<std::string_view, const std::vector<int64_t>*> shapes;
  for (const auto& [name, buffer] : existing) shapes.emplace(name, &buffer->shape);
  std::set<std::string_view> names;
  for (const PortBinding& port : ports) {
    if (port.name.empty() || port.buffer.empty() || !names.insert(port.name).second) {
      return Error(Reason::kInternal, "port '{}' needs a name of its own, and a buffer", port.name);
    }
    if (!IsValidShape(port.shape)) {
      return Error(Reason::kInternal, "port '{}' has the impossible shape {}", port.name,
                   port.shape);
    }
    const std::vector<int64_t>& shape = *shapes.emplace(port.buffer, &port.shape).first->second;
    if (shape != port.shape) {
      return Error(Reason::kInternal, "port '{}' of shape {} cannot share buffer '{}' of shape {}",
                   port.name, port.shape, port.buffer, shape);
    }
  }
  return absl::OkStatus();
}

class E5rtDevice : public Device {
 public:
  E5rtDevice(std::unique_ptr<const E5rtApi> api, uint64_t first_id, int program_budget)
      : api_(std::move(api)), next_id_(first_id) {
    const std::optional<std::string> simulated = api_->SimulatedChip();
    info_.chip = simulated ? *simulated : ChipName();
    info_.os_build = OsBuild();
    info_.program_budget = program_budget;
    info_.simulated = simulated.has_value();
  }

  ~E5rtDevice() override {
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
    }
    changed_.notify_all();
    releaser_.Join();
  }

  absl::Status Start() {
    ASSIGN_OR_RETURN(releaser_, Thread::Start("ane-release", [this] { ReleaseUnloaded(); }));
    return absl::OkStatus();
  }

  [[nodiscard]] DeviceInfo info() const override {
    const std::lock_guard lock(mutex_);
    DeviceInfo info = info_;
    info.programs_loaded = static_cast<int>(programs_.size());
    return info;
  }

  [[nodiscard]] uint64_t generation() const override { return 1; }

  absl::StatusOr<LoadedProgram> Load(const ProgramSpec& spec, const Cancellation& cancellation,
                                     const PauseCallback& /*on_pause*/) override {
    const OnCancel wake(cancellation, [this] {
      const std::lock_guard lock(mutex_);
      changed_.notify_all();
    });
    std::unique_lock lock(mutex_);
    // An unloaded program holds its slot until it has been released.
    changed_.wait(lock,
                  [&] { return (!loading_ && unloaded_.empty()) || cancellation.cancelled(); });
    RETURN_IF_ERROR(cancellation.Check());
    loading_ = true;
    lock.unlock();
    absl::StatusOr<LoadedProgram> program = LoadInTurn(spec, cancellation);
    lock.lock();
    loading_ = false;
    changed_.notify_all();
    return program;
  }

  void Unload(ProgramId program) override {
    const std::lock_guard lock(mutex_);
    auto entry = programs_.extract(program);
    if (entry.empty()) return;
    unloaded_.push_back({std::move(entry.mapped()), runs_begun_});
    IndexBuffers();
    changed_.notify_all();
  }

  absl::StatusOr<std::unique_ptr<Staging>> NewStaging(int64_t elements) override {
    ASSIGN_OR_RETURN(const size_t bytes, StagingBytes(elements));
    ASSIGN_OR_RETURN(PageBuffer memory, PageBuffer::Allocate(bytes));
    return std::make_unique<LocalStaging>(std::move(memory), elements);
  }

  absl::Status Run(const Dispatch& dispatch, Staging& staging) override {
    const std::lock_guard turn(run_mutex_);
    std::unique_lock lock(mutex_);
    ASSIGN_OR_RETURN(const Targets targets, Resolve(dispatch, staging.data().size()));
    ++runs_begun_;
    lock.unlock();
    absl::Status status = CarryOut(dispatch, targets, staging.data().data());
    lock.lock();
    ++runs_ended_;
    if (!unloaded_.empty()) changed_.notify_all();
    return status;
  }

 private:
  struct Unloaded {
    std::unique_ptr<E5rtProgram> program;
    uint64_t last_run;  // the last dispatch that may be using it
  };

  // What a dispatch's ids stand for, in the order of their use.
  struct Targets {
    std::vector<uint16_t*> buffers;
    std::vector<E5rtProgram*> programs;
  };

  absl::StatusOr<LoadedProgram> LoadInTurn(const ProgramSpec& spec,
                                           const Cancellation& cancellation) {
    if (const int loaded = info().programs_loaded; loaded >= info().program_budget) {
      return DeviceError(Fault::kNoSlot,
                         fmt::format("the Neural Engine already holds {} programs, and the budget "
                                     "is {}; unload a model",
                                     loaded, info().program_budget));
    }
    E5rtProgram::Buffers buffers = ExistingBuffers(spec.ports);
    RETURN_IF_ERROR(CheckPorts(spec.ports, buffers));
    LoadedProgram result;
    ASSIGN_OR_RETURN(std::unique_ptr<E5rtProgram> program, ReopenOrCompile(spec, result.reused));
    RETURN_IF_ERROR(cancellation.Check());

    for (const PortBinding& port : spec.ports) {
      std::shared_ptr<const E5rtBuffer>& buffer = buffers[port.buffer];
      if (buffer == nullptr) {
        ASSIGN_OR_RETURN(buffer, E5rtBuffer::Allocate(*api_, BufferId{next_id_++}, port.shape));
      }
      result.buffers[port.buffer] = buffer->id;
    }
    RETURN_IF_ERROR(program->Bind(std::move(buffers)));
    result.id = ProgramId{next_id_++};
    result.generation = generation();

    const std::lock_guard lock(mutex_);
    programs_.emplace(result.id, std::move(program));
    IndexBuffers();
    return result;
  }

  absl::StatusOr<std::unique_ptr<E5rtProgram>> ReopenOrCompile(const ProgramSpec& spec,
                                                               bool& reused) const {
    ASSIGN_OR_RETURN(const CompiledFolder folder,
                     CompiledFolder::Of(spec.folder, info_.chip + " " + info_.os_build));
    if (const auto bundle = folder.TakeBundle(); bundle && api_->library_open.present()) {
      auto program = E5rtProgram::Reopen(*api_, *bundle, spec.ports);
      reused = program.ok();
      if (reused) folder.Stamp();
      if (reused || FaultOf(program.status()) == Fault::kThrew) return program;
    }
    auto program = E5rtProgram::Compile(*api_, folder, spec.ports);
    if (FaultOf(program.status()) != Fault::kNoSlot) return program;
    return DeviceError(
        Fault::kNoSlot,
        fmt::format("the Neural Engine refused a program while anelm held {} of its budget of {} "
                    "({}); other apps share the engine, so close one or unload a model",
                    info().programs_loaded, info().program_budget, MessageOf(program.status())));
  }

  E5rtProgram::Buffers ExistingBuffers(const std::vector<PortBinding>& ports) const {
    const std::lock_guard lock(mutex_);
    E5rtProgram::Buffers found;
    for (const auto& [id, program] : programs_) {
      for (const PortBinding& port : ports) {
        const auto entry = program->buffers().find(port.buffer);
        if (entry != program->buffers().end()) found.insert(*entry);
      }
    }
    return found;
  }

  // Needs `mutex_`.
  void IndexBuffers() {
    buffers_.clear();
    for (const auto& [id, program] : programs_) {
      for (const auto& [name, buffer] : program->buffers()) buffers_[buffer->id] = buffer->data;
    }
  }

  // Needs `mutex_`.
  absl::StatusOr<Targets> Resolve(const Dispatch& dispatch, size_t staged) const {
    Targets targets;
    targets.buffers.reserve(dispatch.zeros.size() + dispatch.writes.size() + dispatch.reads.size());
    const auto add = [&](const auto& block) -> absl::Status {
      const auto number = static_cast<uint64_t>(block.buffer);
      const auto buffer = buffers_.find(block.buffer);
      if (buffer == buffers_.end()) {
        return Error(Reason::kInternal, "buffer {} is not loaded", number);
      }
      if (!BlockFits(block.extent, block.in_buffer, buffer->second.size()) ||
          !BlockHoldsAtMost(block.extent, buffer->second.size())) {
        return Error(Reason::kInternal, "a block at {} is outside the {} elements of buffer {}",
                     block.in_buffer.offset, buffer->second.size(), number);
      }
      targets.buffers.push_back(buffer->second.data());
      return absl::OkStatus();
    };
    for (const Fill& fill : dispatch.zeros) RETURN_IF_ERROR(add(fill));
    for (const std::vector<Copy>* copies : {&dispatch.writes, &dispatch.reads}) {
      for (const Copy& copy : *copies) {
        RETURN_IF_ERROR(add(copy));
        if (!BlockFits(copy.extent, copy.in_staging, staged)) {
          return Error(Reason::kInternal, "a block at {} is outside the {} elements of staging",
                       copy.in_staging.offset, staged);
        }
      }
    }
    for (const ProgramId id : dispatch.programs) {
      const auto program = programs_.find(id);
      if (program == programs_.end()) {
        return Error(Reason::kInternal, "program {} is not loaded", static_cast<uint64_t>(id));
      }
      targets.programs.push_back(program->second.get());
    }
    return targets;
  }

  static absl::Status CarryOut(const Dispatch& dispatch, const Targets& targets,
                               uint16_t* staging) {
    auto buffer = targets.buffers.begin();
    for (const Fill& fill : dispatch.zeros) ZeroBlock(fill.extent, *buffer++, fill.in_buffer);
    for (const Copy& copy : dispatch.writes) {
      CopyBlock(copy.extent, staging, copy.in_staging, *buffer++, copy.in_buffer);
    }
    for (E5rtProgram* program : targets.programs) RETURN_IF_ERROR(program->Execute());
    for (const Copy& copy : dispatch.reads) {
      CopyBlock(copy.extent, *buffer++, copy.in_buffer, staging, copy.in_staging);
    }
    return absl::OkStatus();
  }

  // Releasing a large program takes time, which neither Unload() nor a dispatch should pay.
  void ReleaseUnloaded() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [this] {
        return unloaded_.empty() ? closing_ : unloaded_.front().last_run <= runs_ended_;
      });
      if (unloaded_.empty()) return;
      std::unique_ptr<E5rtProgram> program = std::move(unloaded_.front().program);
      lock.unlock();
      program.reset();
      lock.lock();
      unloaded_.pop_front();
      changed_.notify_all();
    }
  }

  const std::unique_ptr<const E5rtApi> api_;
  DeviceInfo info_;
  uint64_t next_id_;  // belongs to the load whose turn it is

  std::mutex run_mutex_;  // taken before `mutex_`

  // Guards the members below, and is never held across a call into the runtime.
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<ProgramId, std::unique_ptr<E5rtProgram>> programs_;
  std::unordered_map<BufferId, std::span<uint16_t>> buffers_;
  std::deque<Unloaded> unloaded_;
  uint64_t runs_begun_ = 0;
  uint64_t runs_ended_ = 0;
  bool loading_ = false;
  bool closing_ = false;

  Thread releaser_;
};

}  // namespace

absl::StatusOr<std::filesystem::path> FindE5rtLibrary(const Environment& environment) {
  if (const auto chosen = environment.Get("ANELM_E5RT_LIBRARY")) {
    return std::filesystem::path(*chosen);
  }
  if (const auto system = SystemE5rtLibrary()) return *system;
  return Error(Reason::kBackendFailed,
               "this machine has no Neural Engine; use --backend cpu, or set ANELM_E5RT_LIBRARY to "
               "the simulator");
}

absl::StatusOr<std::unique_ptr<Device>> OpenE5rtDevice(const std::filesystem::path& library,
                                                       uint64_t first_id, int program_budget) {
  ASSIGN_OR_RETURN(std::unique_ptr<const E5rtApi> api, E5rtApi::Open(library));
  auto device = std::make_unique<E5rtDevice>(std::move(api), first_id, program_budget);
  RETURN_IF_ERROR(device->Start());
  return device;
}

absl::StatusOr<size_t> StagingBytes(int64_t elements) {
  if (elements < 0 || elements > 512 * kGiB) {
    return Error(Reason::kOutOfMemory, "cannot stage {} elements for the Neural Engine", elements);
  }
  return elements * sizeof(uint16_t);
}

}  // namespace anelmd::ane
