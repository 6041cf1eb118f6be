#include "tests/sim/coreml/objects.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "tests/sim/control/environment.h"
#include "tests/sim/coreml/compiled_model.h"

namespace sim::coreml {
namespace {

void DamageMask(const Faults& faults, NamedTensors& inputs) {
  const auto found = inputs.find("causal_mask");
  if (found == inputs.end()) return;
  const Tensor& mask = found->second;
  if (faults.flat_mask) std::ranges::fill(*mask.elements, 1);
  if (!faults.shifted_port) return;
  const int64_t width = mask.shape.back();
  for (float* row = mask.data(); row != mask.data() + mask.size(); row += width) {
    std::copy_backward(row, row + width - 1, row + width);
  }
}

void LogExecute(const std::string& label, const NamedTensors& inputs) {
  LogLine line("execute");
  line.Add("program", label);
  for (const auto& [name, input] : inputs) {
    if ((name == "input_ids" || name == "hidden_states") && input.rank() >= 2) {
      line.Add("tokens", input.shape[1]);
    }
    if (name == "current_pos") line.Add("position", static_cast<int64_t>(*input.data()));
  }
  line.Write();
}

}  // namespace

Faults PassFaults(const std::string& stage, const std::string& label, bool first_execute) {
  Faults faults = TakeFaults(stage, label, first_execute);
  if (faults.error) throw std::runtime_error("an error was injected at " + stage);
  return faults;
}

Program FindFunction(const std::filesystem::path& compiled, const char* function) {
  Require(compiled.extension() != ".mlpackage", "a package must be compiled before it is loaded");
  std::vector<Program> functions = ReadCompiledModel(compiled);
  if (function == nullptr) return std::move(functions.front());
  const auto found = std::ranges::find(functions, function, &Program::name);
  if (found == functions.end() || found->name == "main") {
    throw std::invalid_argument(compiled.string() + " has no function named '" + function + "'");
  }
  return std::move(*found);
}

std::string LabelOf(const Program& program) {
  return program.path.parent_path().string() + ":" + program.name;
}

}  // namespace sim::coreml

using sim::Shape;
using sim::Value;
using sim::coreml::NamedTensors;
using sim::coreml::Tensor;

void AnelmMlState::Access(const std::string& name, AnelmMlArrayVisitor visit, void* context) {
  if (!types.contains(name)) throw std::invalid_argument("there is no state named '" + name + "'");
  sim::coreml::PassFaults("state", label);
  sim::LogLine("access-state").Add("program", label).Write();
  buffers[name] = lender.Lend(name, types[name].element, buffers[name], visit, context);
}

void AnelmMlState::Poison() const {
  for (const auto& [name, buffer] : buffers) std::ranges::fill(*buffer.elements, NAN);
}

AnelmMlModel::AnelmMlModel(sim::Program program, bool misread_weights)
    : label(sim::coreml::LabelOf(program)), function_(std::move(program), misread_weights) {
  for (const int id : function_.program().inputs) {
    const Value& input = function_.program().values[id];
    if (input.type.state) states_[input.name] = input.type;
    if (ShapesOf(input).empty()) {
      throw std::runtime_error("'" + input.name + "' has neither a fixed nor an enumerated shape");
    }
  }
}

std::vector<Shape> AnelmMlModel::ShapesOf(const Value& value) const {
  if (std::ranges::count(value.type.shape, sim::kFlexible) == 0) return {value.type.shape};
  const auto& enumerated = function_.program().enumerated_shapes;
  const auto found = enumerated.find(value.name);
  return found == enumerated.end() || value.type.state ? std::vector<Shape>() : found->second;
}

std::vector<size_t> AnelmMlModel::Shuffled(size_t count) {
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random_);
  return order;
}

void AnelmMlModel::Describe(AnelmMlFeatureVisitor visit, void* context) {
  const sim::Program& program = function_.program();
  for (const size_t index : Shuffled(program.inputs.size() + program.outputs.size())) {
    const bool input = index < program.inputs.size();
    const Value& value =
        program
            .values[input ? program.inputs[index] : program.outputs[index - program.inputs.size()]];
    std::vector<AnelmMlShape> shapes;
    for (const Shape& shape : ShapesOf(value)) shapes.push_back(sim::coreml::SeamShape(shape));
    const AnelmMlFeature feature{.name = value.name.c_str(),
                                 .role = value.type.state ? kAnelmMlState
                                         : input          ? kAnelmMlInput
                                                          : kAnelmMlOutput,
                                 .type = sim::coreml::SeamType(value.type.element),
                                 .shapes = shapes.data(),
                                 .shape_count = shapes.size()};
    visit(context, &feature);
  }
}

void AnelmMlModel::InitializeState(AnelmMlState& state) const {
  state.label = label;
  state.types = states_;
  for (const auto& [name, type] : states_) state.buffers[name] = Tensor::Zeros(type.shape);
}

NamedTensors AnelmMlModel::ReadInputs(std::span<const AnelmMlArray> given) const {
  NamedTensors inputs;
  for (const int id : function_.program().inputs) {
    const Value& value = function_.program().values[id];
    if (value.type.state) continue;
    const auto refuse = [&](const std::string& why) {
      throw std::invalid_argument("input '" + value.name + "' " + why);
    };
    const auto array = std::ranges::find(given, value.name, &AnelmMlArray::name);
    if (array == given.end()) refuse("is missing");
    if (array->type == 0 || array->type != sim::coreml::SeamType(value.type.element)) {
      refuse("must be " + value.type.element);
    }
    const Shape shape = sim::coreml::ShapeOf(array->shape);
    if (std::ranges::count(ShapesOf(value), shape) == 0) {
      refuse("cannot have the shape " + sim::coreml::ShapeText(shape));
    }
    const Tensor& input = inputs[value.name] = sim::coreml::ReadArray(*array);
    // A program would count these from the end of a table, which no caller means.
    if (array->type == kAnelmMlInt32 && std::ranges::min(*input.elements) < 0)
      refuse("is negative");
  }
  for (const AnelmMlArray& array : given) {
    if (!inputs.contains(array.name)) {
      throw std::invalid_argument("input '" + std::string(array.name) + "' is not declared");
    }
  }
  sim::coreml::Require(inputs.size() == given.size(), "an input is given twice");
  return inputs;
}

void AnelmMlModel::Predict(AnelmMlState* state, std::span<const AnelmMlArray> inputs,
                           AnelmMlArrayVisitor visit, void* context) {
  using sim::coreml::Require;
  Require(state != nullptr || states_.empty(), "the function needs a state");
  Require(state == nullptr || !states_.empty(), "the function takes no state");
  Require(state == nullptr || state->types == states_, "the state was made for another model");
  NamedTensors tensors = ReadInputs(inputs);
  sim::coreml::LogExecute(label, tensors);
  const sim::Faults faults =
      sim::coreml::PassFaults("execute", label, !std::exchange(has_run_, true));
  sim::coreml::DamageMask(faults, tensors);
  NamedTensors no_states;
  std::vector<Tensor> outputs;
  try {
    outputs = function_.Run(tensors, state != nullptr ? state->buffers : no_states);
  } catch (const sim::MilError& error) {
    throw std::invalid_argument(error.what());
  }
  if (faults.overflow_row && state != nullptr) state->Poison();
  for (const size_t index : Shuffled(outputs.size())) {
    const Value& output = function_.program().values[function_.program().outputs[index]];
    if (faults.overflow_row && output.type.element == "fp16") {
      std::ranges::fill(*outputs[index].elements, NAN);
    }
    lender_.Lend(output.name, output.type.element, outputs[index], visit, context);
  }
}
