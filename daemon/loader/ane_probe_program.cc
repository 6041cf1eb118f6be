#include "daemon/loader/ane_probe_program.h"

#include <algorithm>
#include <chrono>

#include "daemon/base/files.h"
#include "daemon/base/half.h"

namespace anelmd {

absl::Status ProbeProgram::Write(const ane::Graph& graph, const ane::Blob& blob,
                                 const std::filesystem::path& folder,
                                 const Cancellation& cancellation) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return FileError("create", folder, error.value());
  RETURN_IF_ERROR(blob.Write(folder / "weights.bin", nullptr, cancellation));
  return WriteFileAtomically(folder / "model.mil", graph.Mil());
}

absl::StatusOr<std::unique_ptr<ProbeProgram>> ProbeProgram::Load(
    ane::Device& device, const ane::Graph& graph, const std::filesystem::path& folder, bool alias,
    const Cancellation& cancellation) {
  using Direction = ane::PortBinding::Direction;
  ane::ProgramSpec spec{.folder = folder};
  const auto add = [&](const ane::Port& port, Direction direction) {
    spec.ports.push_back({port.name,
                          direction,
                          {port.dims.begin(), port.dims.end()},
                          folder.filename().string() + '.' + port.name});
  };
  for (const ane::Port& port : graph.inputs()) add(port, Direction::kInput);
  for (const ane::Port& port : graph.outputs()) add(port, Direction::kOutput);
  const size_t inputs = graph.inputs().size();
  if (alias) spec.ports[inputs].buffer = spec.ports[0].buffer;

  ASSIGN_OR_RETURN(auto loaded, device.Load(spec, cancellation));
  std::unique_ptr<ProbeProgram> probe(new ProbeProgram(device, std::move(loaded)));
  const auto& buffers = probe->program_.buffers;
  probe->output_ = {buffers.at(spec.ports[inputs].buffer), graph.outputs()[0].elements()};
  int64_t largest = probe->output_.elements;
  for (size_t i = 0; i < inputs; ++i) {
    probe->inputs_.push_back({buffers.at(spec.ports[i].buffer), graph.inputs()[i].elements()});
    largest = std::max(largest, probe->inputs_.back().elements);
  }
  ASSIGN_OR_RETURN(probe->staging_, device.NewStaging(largest));
  return probe;
}

absl::StatusOr<std::vector<float>> ProbeProgram::Run(std::span<const float> values) {
  const std::span<uint16_t> staged = staging_->data();
  for (size_t i = 0; i < staged.size(); ++i) staged[i] = FloatToHalf(values[i % values.size()]);
  ane::Dispatch dispatch{.programs = {program_.id}, .reads = {{output_.id, {output_.elements}}}};
  for (const Buffer& input : inputs_) dispatch.writes.push_back({input.id, {input.elements}});
  RETURN_IF_ERROR(device_.Run(dispatch, *staging_));
  std::vector<float> output(output_.elements);
  std::ranges::transform(staged.first(output.size()), output.begin(), HalfToFloat);
  return output;
}

absl::StatusOr<double> ProbeProgram::Milliseconds(int runs) {
  std::vector<std::chrono::duration<double, std::milli>> times;
  for (int run = 0; run < runs; ++run) {
    const auto start = std::chrono::steady_clock::now();
    RETURN_IF_ERROR(device_.Run({.programs = {program_.id}}, *staging_));
    times.emplace_back(std::chrono::steady_clock::now() - start);
  }
  std::ranges::sort(times);
  return times[times.size() / 2].count();
}

}  // namespace anelmd
