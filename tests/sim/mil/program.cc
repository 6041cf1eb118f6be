#include "tests/sim/mil/program.h"

namespace sim {
namespace {

constexpr ElementType kElementTypes[] = {
    {"fp16", 16, 1},   {"fp32", 32, 2},   {"uint8", 8, 3},  {"int8", 8, 4},    {"bf16", 16, 5},
    {"int16", 16, 6},  {"uint16", 16, 7}, {"int4", 4, 8},   {"uint1", 1, 9},   {"uint2", 2, 10},
    {"uint4", 4, 11},  {"uint3", 3, 12},  {"uint6", 6, 13}, {"int32", 32, 14}, {"uint32", 32, 15},
    {"uint64", 64, 0}, {"bool", 8, 0},    {"string", 8, 0}};

const Literal& Constant(const Program& program, const Op& op, std::string_view parameter,
                        const std::string& element, int64_t rank) {
  const Value& value = program.Get(op, parameter);
  if (!value.literal || value.literal->blob || value.type.element != element ||
      value.type.rank() != rank) {
    throw program.Error(14, op.where,
                        op.kind + " needs a constant " + element + (rank ? " list" : " scalar") +
                            " as '" + std::string(parameter) + "'");
  }
  return *value.literal;
}

}  // namespace

const ElementType* FindElementType(std::string_view name) {
  for (const ElementType& type : kElementTypes) {
    if (type.name == name) return &type;
  }
  return nullptr;
}

int64_t ElementCount(const Shape& shape) {
  int64_t count = 1;
  for (int64_t length : shape) count *= length;
  return count;
}

int64_t Type::bytes() const {
  return (ElementCount(shape) * FindElementType(element)->bits + 7) / 8;
}

std::string Type::ToString() const {
  if (shape.empty()) return element;
  std::string text = "tensor<" + element + ", [";
  for (size_t i = 0; i < shape.size(); ++i) {
    text += (i ? ", " : "") + (shape[i] == kFlexible ? "?" : std::to_string(shape[i]));
  }
  return text + "]>";
}

bool Op::Has(std::string_view parameter) const {
  return arguments.contains(parameter) || attributes.contains(parameter);
}

int Op::Id(std::string_view parameter) const {
  const auto argument = arguments.find(parameter);
  return argument != arguments.end() ? argument->second.front()
                                     : attributes.at(std::string(parameter));
}

std::string_view Program::Source(const Value& value) const {
  return value.producer < 0 ? std::string_view() : ops[value.producer].kind;
}

int64_t Program::Int(const Op& op, std::string_view parameter) const {
  return static_cast<int64_t>(Constant(*this, op, parameter, "int32", 0).numbers[0]);
}

Shape Program::Ints(const Op& op, std::string_view parameter) const {
  const std::vector<double>& numbers = Constant(*this, op, parameter, "int32", 1).numbers;
  return {numbers.begin(), numbers.end()};
}

bool Program::Bool(const Op& op, std::string_view parameter) const {
  return Constant(*this, op, parameter, "bool", 0).numbers[0] != 0;
}

float Program::Float(const Op& op, std::string_view parameter) const {
  return RoundToHalf(static_cast<float>(Constant(*this, op, parameter, "fp16", 0).numbers[0]));
}

std::string Program::String(const Op& op, std::string_view parameter) const {
  return Constant(*this, op, parameter, "string", 0).text;
}

MilError Program::Error(int rule, Location where, const std::string& message) const {
  return {rule, path.string() + ":" + std::to_string(where.line) + ":" +
                    std::to_string(where.column) + ": " + message};
}

}  // namespace sim
