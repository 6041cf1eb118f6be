#include "tests/sim/coreml/function.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>
#include <stdexcept>
#include <utility>

#include "tests/sim/mil/constants.h"
#include "tests/sim/mil/kernels.h"

namespace sim::coreml {
namespace {

bool IsConstant(const Program& program, const Value& value) {
  return value.literal || (value.producer >= 0 && program.ops[value.producer].is_constant());
}

// Lets through only what LoadConstant() can read safely.
void CheckConstant(const Program& program, const Op& op) {
  Require(op.results.size() == 1, "it must have one result");
  const Value& result = program.values[op.results[0]];
  if (op.kind == "const") return Require(result.literal.has_value(), "'val' has another type");
  Require(op.kind == "constexpr_lut_to_dense", "the op is not supported");
  Require(op.Has("indices") && op.Has("lut"), "it needs 'indices' and 'lut'");
  const Value& indices = program.Get(op, "indices");
  const Value& lut = program.Get(op, "lut");
  const int bits = FindElementType(indices.type.element)->bits;
  Require(indices.literal && indices.type.element.starts_with("uint") && bits <= 8 &&
              indices.type.rank() >= 1 && Type{"fp16", indices.type.shape} == result.type,
          "the indices must be constant, of up to 8 bits, and shaped as the result");
  Require(lut.literal && lut.type.element == "fp16" && lut.type.rank() == indices.type.rank() + 2 &&
              ElementCount(lut.type.shape) == lut.type.shape[0] << bits &&
              indices.type.shape[0] % lut.type.shape[0] == 0,
          "it needs a constant fp16 table for each group of rows");
}

template <typename Element>
void Convert(const std::vector<uint8_t>& bytes, const Tensor& to) {
  std::vector<Element> elements(to.size());
  std::memcpy(elements.data(), bytes.data(), bytes.size());
  std::ranges::copy(elements, to.data());
}

Tensor Load(const Program& program, const Value& value, BlobReader& blobs) {
  const std::string& element = value.type.element;
  Tensor tensor = Tensor::Zeros(value.type.shape);
  if (element == "fp16") {
    Widen(LoadConstant(program, value, blobs).data(), tensor.size(), tensor.data());
  } else if (!value.literal->blob) {
    std::ranges::copy(value.literal->numbers, tensor.data());
  } else if (element == "fp32") {
    Convert<float>(blobs.Read(value), tensor);
  } else {
    Require(element == "int32", "a stored operand must be fp16, fp32 or int32");
    Convert<int32_t>(blobs.Read(value), tensor);
  }
  return tensor;
}

const Operation* Find(std::span<const Operation> operations, const std::string& name) {
  const auto found = std::ranges::find(operations, name, &Operation::name);
  return found == operations.end() ? nullptr : &*found;
}

void RoundTo(const std::string& element, const Tensor& tensor) {
  if (element == "fp16") {
    std::vector<Half> halves(tensor.size());
    Narrow(tensor.data(), tensor.size(), halves.data());
    Widen(halves.data(), tensor.size(), tensor.data());
  } else if (element == "bool") {
    for (float& value : *tensor.elements) value = value != 0 ? 1 : 0;
  } else if (element.find("int") != std::string::npos) {
    const float span = std::ldexp(1.0F, FindElementType(element)->bits);
    const float low = element[0] == 'u' ? 0 : -span / 2;
    for (float& value : *tensor.elements) {
      value = std::trunc(value);
      Require(value >= low && value < low + span, "a value does not fit the result's type");
    }
  }
}

void RequireShape(const Tensor& tensor, const Type& type) {
  const auto fits = [](int64_t is, int64_t wanted) { return is == wanted || wanted == kFlexible; };
  if (!std::ranges::equal(tensor.shape, type.shape, fits)) {
    throw std::invalid_argument("it gives " + ShapeText(tensor.shape) + " for " + type.ToString());
  }
}

}  // namespace

Function::Function(Program program, bool misread_weights)
    : program_(std::move(program)), values_(program_.values.size()) {
  BlobReader blobs(program_, {.misread_weights = misread_weights});
  for (int index = 0; index < std::ssize(program_.ops); ++index) {
    const Op& op = program_.ops[index];
    try {
      op.is_constant() ? CheckConstant(program_, op) : AddStep(index, blobs);
    } catch (const std::invalid_argument& error) {
      throw program_.Error(14, op.where, op.kind + ": " + error.what());
    }
  }
  for (const int id : program_.outputs) {
    const Value& output = program_.values[id];
    if (IsConstant(program_, output))
      throw program_.Error(16, output.where, "a constant is returned");
  }
}

void Function::AddStep(int index, BlobReader& blobs) {
  const Op& op = program_.ops[index];
  const Operation* const arithmetic = Find(ArithmeticOperations(), op.kind);
  Step step{.op = index,
            .operation = arithmetic ? arithmetic : Find(MovingOperations(), op.kind),
            .rounds = arithmetic != nullptr};
  Require(step.operation || op.kind == "write_state", "the op is not supported");
  Require(op.results.size() == (step.operation ? 1 : 0), "it has the wrong number of results");
  if (op.kind.ends_with("_state")) {
    Require(op.Has("input") && program_.Get(op, "input").type.state, "'input' must be a state");
  }
  if (op.kind == "conv" || op.kind == "linear") step.weight = PackWeight(op, blobs);
  for (const auto& [parameter, ids] : op.arguments) {
    if (step.weight && parameter == "weight") continue;
    for (const int id : ids) {
      const Value& value = program_.values[id];
      if (IsConstant(program_, value)) {
        if (!values_[id].elements && value.type.element != "string") {
          values_[id] = Load(program_, value, blobs);
        }
      } else if (!value.type.state && value.readers.back() == index &&
                 std::ranges::count(program_.outputs, id) == 0) {
        step.last_uses.push_back(id);
      }
    }
  }
  steps_.push_back(std::move(step));
}

const PackedMatrix* Function::PackWeight(const Op& op, BlobReader& blobs) {
  Require(op.Has("weight"), "it lacks 'weight'");
  const Value& weight = program_.Get(op, "weight");
  // coremltools cannot fold a squeeze into a palettised weight.
  const bool squeezed =
      program_.Source(weight) == "squeeze" && program_.ops[weight.producer].Has("x");
  const Value& value = squeezed ? program_.Get(program_.ops[weight.producer], "x") : weight;
  Require(IsConstant(program_, value) && value.type.element == "fp16" && weight.type.rank() >= 2 &&
              value.type.rank() >= 2 && value.type.shape[0] == weight.type.shape[0],
          "the weight must be a constant fp16 matrix");
  const auto [packed, is_new] = weights_.try_emplace(op.Id("weight"));
  if (is_new) {
    const int64_t rows = value.type.shape[0];
    // The M4 keeps subnormals, as IEEE arithmetic does.
    packed->second.Pack(LoadConstant(program_, value, blobs).data(),
                        ElementCount(value.type.shape) / rows, rows, true, {.chip = Chip::kM4});
  }
  return &packed->second;
}

// Whether the step updates a copy of a state that the next step stores, and that nothing else sees.
// Without this, each token would copy the whole cache twice for every layer.
bool Function::MayOverwrite(size_t step) const {
  const Op& op = program_.ops[steps_[step].op];
  if (op.kind != "slice_update" || !op.Has("x") || step + 1 == steps_.size()) return false;
  const Op& next = program_.ops[steps_[step + 1].op];
  const auto& elements = values_[op.Id("x")].elements;
  return next.kind == "write_state" && values_[next.Id("input")].elements == elements &&
         elements.use_count() == 2 && std::ranges::count(steps_[step].last_uses, op.Id("x")) == 1;
}

void Function::RunStep(size_t index) {
  const Step& step = steps_[index];
  const Op& op = program_.ops[step.op];
  const Call call{program_, op, values_, step.weight, MayOverwrite(index)};
  try {
    const int id = step.operation ? op.results[0] : op.Id("input");
    // A state gets elements of its own, unless they are the ones that it has.
    Tensor result = step.operation                                  ? step.operation->run(call)
                    : call["data"].elements == values_[id].elements ? call["data"]
                                                                    : call["data"].Clone();
    RequireShape(result, program_.values[id].type);
    if (step.rounds) RoundTo(program_.values[id].type.element, result);
    values_[id] = std::move(result);
  } catch (const std::invalid_argument& error) {
    throw program_.Error(14, op.where, op.kind + ": " + error.what());
  }
  for (const int id : step.last_uses) values_[id] = {};
  // An unread copy of a state would keep the next update from being made in place.
  for (const int id : op.results) {
    if (program_.values[id].readers.empty() && std::ranges::count(program_.outputs, id) == 0) {
      values_[id] = {};
    }
  }
}

std::vector<Tensor> Function::Run(const NamedTensors& inputs, NamedTensors& states) {
  for (const int id : program_.inputs) {
    const Value& input = program_.values[id];
    if (input.type.state) {
      values_[id] = std::move(states.at(input.name));
    } else {
      values_[id] = inputs.at(input.name);
    }
  }
  const auto finish = [&] {
    for (const int id : program_.inputs) {
      const Value& input = program_.values[id];
      if (input.type.state) states.at(input.name) = values_[id];
    }
    Forget();
  };
  try {
    for (size_t step = 0; step < steps_.size(); ++step) RunStep(step);
  } catch (...) {
    finish();
    throw;
  }
  std::vector<Tensor> outputs;
  outputs.reserve(program_.outputs.size());
  for (const int id : program_.outputs) outputs.push_back(values_[id].Clone());
  finish();
  return outputs;
}

void Function::Forget() {
  for (size_t id = 0; id < values_.size(); ++id) {
    if (!IsConstant(program_, program_.values[id])) values_[id] = {};
  }
}

}  // namespace sim::coreml
