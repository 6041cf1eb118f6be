#include "tests/backend/ane/compiler/simulated_model.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "daemon/base/half.h"

namespace anelmd::test {
namespace {

using ane::Port;
using ane::Role;

void Require(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

bool IsKeys(Role role) {
  return role == Role::kKeys || role == Role::kNewKeys || role == Role::kUpdatedKeys;
}

std::string ArenaName(const Port& port) {
  return fmt::format("{}_{}", IsKeys(port.role) ? "keys" : "values", port.layer);
}

}  // namespace

sim::Options RulesOf(ane::Chip chip) {
  return {.chip = static_cast<sim::Chip>(static_cast<int>(chip) + 1)};
}

SimulatedModel::SimulatedModel(ane::Compiler compiler, ane::Form form, ane::Shape shape,
                               const sim::Options& options)
    : compiler_(std::move(compiler)), form_(form), shape_(shape) {
  auto programs = compiler_.Decoder(form, shape);
  Require(programs.status());
  decoder_ = Load(*std::move(programs), options);
  head_ = Load(compiler_.Head(), options);
  for (const Loaded& loaded : decoder_) {
    const ane::Program& program = loaded.program;
    for (size_t i = 0; i < program.inputs.size(); ++i) {
      const Port& port = program.inputs[i];
      if (port.role != Role::kKeys && port.role != Role::kValues) continue;
      arena_[ArenaName(port)].resize(port.elements());
      if (form == ane::Form::kLean) continue;
      const auto updated = std::ranges::find_if(program.outputs, [&](const Port& output) {
        return output.role != Role::kHiddenOut && ArenaName(output) == ArenaName(port);
      });
      ANELM_CHECK(loaded.executable->MayAlias(i, updated - program.outputs.begin()));
    }
  }
}

std::vector<SimulatedModel::Loaded> SimulatedModel::Load(std::vector<ane::Program> programs,
                                                         const sim::Options& options) {
  std::vector<Loaded> loaded;
  for (ane::Program& program : programs) {
    const auto folder = compiler_.Write(program, root_.path(), {}, Cancellation());
    Require(folder.status());
    auto executable = std::make_unique<sim::Executable>(*folder, options);
    const sim::Report& report = executable->report();
    const auto same = [](const Port& ours, const sim::Port& found) {
      return ours.name == found.name && std::ranges::equal(ours.dims, found.shape);
    };
    ANELM_CHECK(std::ranges::equal(program.inputs, report.inputs, same));
    ANELM_CHECK(std::ranges::equal(program.outputs, report.outputs, same));
    for (const sim::Diagnostic& warning : report.warnings) warnings_.push_back(warning.message);
    loaded.push_back({std::move(program), std::move(executable)});
  }
  return loaded;
}

sim::Tensors SimulatedModel::Run(const Loaded& loaded, const sim::Tensors& inputs,
                                 std::optional<int64_t> overflow_row) {
  std::vector<const uint16_t*> sources;
  sources.reserve(loaded.program.inputs.size());
  for (const Port& port : loaded.program.inputs) {
    sources.push_back((arena_.contains(port.name) ? arena_ : inputs).at(port.name).data());
  }
  sim::Tensors outputs;
  std::vector<uint16_t*> targets;
  for (const Port& port : loaded.program.outputs) {
    outputs[port.name].resize(port.elements());
    targets.push_back(outputs[port.name].data());
  }
  for (const sim::NonFinite& found : loaded.executable->Run(sources, targets, overflow_row)) {
    non_finite_.push_back(fmt::format("{}: {} {}", loaded.program.name, found.op, found.variable));
  }
  return outputs;
}

void SimulatedModel::Store(const Port& port, const std::vector<uint16_t>& values,
                           std::span<const ane::StepRow> rows, std::span<RowResult> results) {
  std::vector<uint16_t>& arena = arena_.at(ArenaName(port));
  if (form_ == ane::Form::kConservative) arena = values;
  const size_t width = port.dims[2];
  for (size_t head = 0; std::cmp_less(head, port.dims[0]); ++head) {
    for (size_t i = 0; i < rows.size(); ++i) {
      uint16_t* slot = &arena[(head * shape_.slots + rows[i].slots[rows[i].position]) * width];
      if (form_ == ane::Form::kLean) {
        std::copy_n(&values[(head * shape_.rows + i) * width], width, slot);
      }
      if (!ane::KvIsSound({slot, width})) results[i].kv_is_sound = false;
    }
  }
}

void SimulatedModel::RunHead(std::span<const uint16_t> hidden, std::span<RowResult> results) {
  const Port& input = head_.front().program.inputs.front();
  const size_t width = input.dims[1];
  std::vector<float> states(input.elements());
  sim::Tensors inputs = {{input.name, std::vector<uint16_t>(input.elements())}};
  for (size_t i = 0; i < results.size(); ++i) {
    results[i].state_is_sound =
        compiler_.host().FinalState(hidden.subspan(i * width, width), {&states[i * width], width},
                                    {&inputs[input.name][i * width], width});
  }
  for (const Loaded& loaded : head_) {
    const sim::Tensors outputs = Run(loaded, inputs, std::nullopt);
    for (const Port& port : loaded.program.outputs) {
      const uint16_t* next = outputs.at(port.name).data();
      for (RowResult& result : results) {
        ANELM_CHECK(std::ssize(result.logits) == port.first_token);
        for (int i = 0; i < port.dims[1]; ++i) result.logits.push_back(HalfToFloat(*next++));
      }
    }
  }
  for (size_t i = 0; i < results.size(); ++i) {
    Require(compiler_.host().RefineLogits({&states[i * width], width}, results[i].logits));
  }
}

std::vector<SimulatedModel::RowResult> SimulatedModel::Step(std::span<const ane::StepRow> rows,
                                                            std::optional<int64_t> overflow_row) {
  std::vector<RowResult> results(rows.size());
  std::vector<uint16_t> hidden;
  for (const Loaded& loaded : decoder_) {
    sim::Tensors inputs;
    for (const Port& port : loaded.program.inputs) {
      if (port.role == Role::kHiddenIn && !hidden.empty()) {
        inputs[port.name] = hidden;
      } else if (!arena_.contains(port.name)) {
        inputs[port.name].assign(port.elements(), 0x7E00);  // NaN, in case Fill() skips any
        Require(compiler_.host().Fill(form_, shape_, rows, port, inputs[port.name]));
      }
    }
    const sim::Tensors outputs = Run(loaded, inputs, overflow_row);
    for (const Port& port : loaded.program.outputs) {
      if (port.role == Role::kHiddenOut) {
        hidden = outputs.at(port.name);
      } else {
        Store(port, outputs.at(port.name), rows, results);
      }
    }
  }
  const size_t width = hidden.size() / shape_.rows;
  for (size_t first = 0; first < rows.size(); first += ane::kHeadRows) {
    const size_t count = std::min<size_t>(ane::kHeadRows, rows.size() - first);
    RunHead(std::span(hidden).subspan(first * width), std::span(results).subspan(first, count));
  }
  return results;
}

std::vector<float> SimulatedModel::Feed(std::span<const TokenId> tokens, int chunk) {
  const int count = static_cast<int>(tokens.size());
  std::vector<int32_t> slots(count);
  std::iota(slots.begin(), slots.end(), 0);
  std::vector<float> logits;
  for (int first = 0; first < count; first += chunk) {
    std::vector<ane::StepRow> rows;
    for (int p = first; p < std::min(first + chunk, count); ++p) {
      rows.push_back({tokens[p], p, slots});
    }
    for (const RowResult& result : Step(rows)) {
      if (!result.kv_is_sound || !result.state_is_sound) non_finite_.emplace_back("a whole row");
      logits.insert(logits.end(), result.logits.begin(), result.logits.end());
    }
  }
  return logits;
}

}  // namespace anelmd::test
