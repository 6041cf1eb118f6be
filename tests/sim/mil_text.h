// Writes small MIL programs and weight files for the simulator's own tests.
#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "tests/sim/mil/mil.h"

namespace sim::test {

using Floats = std::vector<float>;

inline std::string List(const Shape& numbers) {
  std::string text;
  for (int64_t number : numbers) text += (text.empty() ? "" : ", ") + std::to_string(number);
  return "[" + text + "]";
}

inline std::string Tensor(const Shape& shape, const std::string& element = "fp16") {
  return "tensor<" + element + ", " + List(shape) + ">";
}

inline std::string Ints(const Shape& numbers) {
  return Tensor({std::ssize(numbers)}, "int32") + "(" + List(numbers) + ")";
}

inline std::string Blob(const std::string& type, int64_t offset = 64,
                        const std::string& file = "weights.bin") {
  return type + "(BLOBFILE(path = string(\"@model_path/" + file + "\"), offset = uint64(" +
         std::to_string(offset) + ")))";
}

// One statement, on one line.
inline std::string Let(const std::string& name, const std::string& type, const std::string& call,
                       const std::string& attributes = "") {
  return type + " " + name + " = " + call + "[name = string(\"" + name + "\")" +
         (attributes.empty() ? "" : ", " + attributes) + "];\n";
}

inline std::string Const(const std::string& name, const std::string& literal) {
  return Let(name, literal.substr(0, literal.find('(')), "const()", "val = " + literal);
}

inline std::string Matmul(const std::string& x, const std::string& y, bool transpose_y = true,
                          bool transpose_x = false) {
  const auto flag = [](bool on) { return std::string(on ? "bool(true)" : "bool(false)"); };
  return "matmul(transpose_x = " + flag(transpose_x) + ", transpose_y = " + flag(transpose_y) +
         ", x = " + x + ", y = " + y + ")";
}

// The body starts on line 5.
inline std::string Mil(const std::vector<Port>& inputs, const std::string& body,
                       const std::string& outputs = "out") {
  std::string parameters;
  for (const Port& port : inputs)
    parameters += (parameters.empty() ? "" : ", ") + Tensor(port.shape) + " " + port.name;
  return "program(1.3)\n[buildInfo = dict<string, string>({{\"coremlc-component-MIL\", "
         "\"3520.4.1\"}, "
         "{\"coremlc-version\", \"3520.5.1\"}})]\n{\nfunc main<ios18>(" +
         parameters + ") {\n" + body + "} -> (" + outputs + ");\n}\n";
}

inline std::vector<Half> Halves(const Floats& values) {
  std::vector<Half> halves;
  for (float value : values) halves.push_back(ToHalf(value));
  return halves;
}

template <typename T>
void Poke(std::string& bytes, size_t offset, T value) {
  std::memcpy(&bytes[offset], &value, sizeof value);
}

// A weight file with one fp16 tensor, whose record starts at 64.
inline std::string WeightFile(const Floats& values) {
  std::string bytes(128 + 2 * values.size(), 0);
  Poke<uint32_t>(bytes, 0, 1);
  Poke<uint32_t>(bytes, 4, 2);
  Poke<uint32_t>(bytes, 64, 0xDEADBEEF);
  Poke<uint32_t>(bytes, 68, 1);
  Poke<uint64_t>(bytes, 72, 2 * values.size());
  Poke<uint64_t>(bytes, 80, 128);
  for (size_t i = 0; i < values.size(); ++i) Poke(bytes, 128 + 2 * i, ToHalf(values[i]));
  return bytes;
}

}  // namespace sim::test
