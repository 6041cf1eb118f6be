#include "daemon/backend/ane/program_chain.h"

#include <algorithm>

namespace anelmd::ane {
namespace {

size_t ArenaIndex(const Port& port) {
  const bool values = port.role == Role::kValues || port.role == Role::kUpdatedValues ||
                      port.role == Role::kNewValues;
  return 2 * port.layer + (values ? 1 : 0);
}

void Put(std::vector<BufferId>& buffers, const Port& port, BufferId buffer) {
  buffers.resize(std::max(buffers.size(), ArenaIndex(port) + 1));
  buffers[ArenaIndex(port)] = buffer;
}

}  // namespace

ProgramChain::~ProgramChain() {
  for (const ProgramId program : programs_) device_.Unload(program);
}

std::string ProgramChain::BufferName(const Port& port) const {
  const std::string own = fmt::format("{}/{}x{}", owner_, shape_.rows, shape_.slots);
  switch (port.role) {
    case Role::kKeys:
    case Role::kValues:
    case Role::kUpdatedKeys:
    case Role::kUpdatedValues:
      return fmt::format("{}/arena-{}/{}", owner_, shape_.slots, ArenaIndex(port));
    case Role::kNewKeys:
    case Role::kNewValues:
      return fmt::format("{}/new-{}", own, ArenaIndex(port));
    case Role::kHiddenIn:
      return fmt::format("{}/hidden-{}", own, programs_.size());
    case Role::kHiddenOut:
      return fmt::format("{}/hidden-{}", own, programs_.size() + 1);
    case Role::kLogits:
      return fmt::format("{}/logits-{}", own, port.first_token);
    default:
      return fmt::format("{}/{}", own, port.name);
  }
}

void ProgramChain::Connect(const Port& port, BufferId buffer) {
  switch (port.role) {
    case Role::kKeys:
    case Role::kValues:
    case Role::kUpdatedKeys:
    case Role::kUpdatedValues:
      Put(arena_, port, buffer);
      break;
    case Role::kNewKeys:
    case Role::kNewValues:
      Put(new_rows_, port, buffer);
      break;
    case Role::kHiddenIn:
      if (programs_.empty()) inputs_.push_back({port, buffer});
      break;
    case Role::kHiddenOut:
      hidden_out_ = buffer;
      break;
    case Role::kLogits:
      logits_.push_back({port, buffer});
      break;
    default:
      if (std::ranges::count(inputs_, buffer, &Socket::buffer) == 0) {
        inputs_.push_back({port, buffer});
      }
  }
}

absl::Status ProgramChain::Append(const Program& program, const std::filesystem::path& folder,
                                  const Cancellation& cancellation, const PauseCallback& on_pause) {
  ProgramSpec spec{.folder = folder};
  const auto bind = [&](const std::vector<Port>& ports, PortBinding::Direction direction) {
    for (const Port& port : ports) {
      spec.ports.push_back(
          {port.name, direction, {port.dims.begin(), port.dims.end()}, BufferName(port)});
    }
  };
  bind(program.inputs, PortBinding::Direction::kInput);
  bind(program.outputs, PortBinding::Direction::kOutput);
  ASSIGN_OR_RETURN(const LoadedProgram loaded, device_.Load(spec, cancellation, on_pause));

  for (const std::vector<Port>* ports : {&program.inputs, &program.outputs}) {
    for (const Port& port : *ports) Connect(port, loaded.buffers.at(BufferName(port)));
  }
  if (programs_.empty()) generation_ = loaded.generation;
  programs_.push_back(loaded.id);
  if (loaded.generation == generation_) return absl::OkStatus();
  return DeviceError(Fault::kLost, "the Neural Engine's worker was lost between two programs");
}

}  // namespace anelmd::ane
