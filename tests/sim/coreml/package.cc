#include "tests/sim/coreml/package.h"

#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "tests/sim/coreml/tensor.h"
#include "tests/sim/coreml/wire.h"
#include "tests/sim/mil/half.h"

namespace sim::coreml {
namespace {

// Field numbers, from coremltools' Model.proto, FeatureTypes.proto and MIL.proto.
enum { kModelDescription = 2, kModelProgram = 502 };
enum { kDescriptionInputs = 1, kDescriptionFunctions = 20, kDescriptionDefaultFunction = 21 };
enum { kInterfaceName = 1, kInterfaceInputs = 2 };
enum { kFeatureName = 1, kFeatureType = 3, kFeatureArray = 5, kArrayShapes = 21 };
enum { kProgramFunctions = 2 };
enum { kFunctionInputs = 1, kFunctionOpset = 2, kFunctionBlocks = 3 };
enum { kBlockOutputs = 2, kBlockOps = 3 };
enum { kOpKind = 1, kOpArguments = 2, kOpResults = 3, kOpAttributes = 5 };
enum { kOperandName = 1, kOperandValue = 2 };
enum { kVariableName = 1, kVariableType = 2 };
enum { kTypeTensor = 1, kTypeState = 5, kTensorElement = 1, kTensorLengths = 3 };
enum { kValueType = 2, kValueImmediate = 3, kValueBlob = 5, kBlobFile = 1, kBlobOffset = 2 };
enum { kFloats = 1, kIntegers = 2, kBools = 3, kStrings = 4, kBytes = 7 };
enum { kOnly = 1 };  // The field of a message that merely wraps it.

std::string Joined(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ", ") + item;
  return text;
}

std::string ElementName(const Message& tensor_type) {
  static const std::map<int64_t, std::string> kNames = {
      {1, "bool"},   {2, "string"}, {10, "fp16"},  {11, "fp32"},   {21, "int8"},
      {22, "int16"}, {23, "int32"}, {31, "uint8"}, {32, "uint16"}, {35, "uint4"},
      {36, "uint2"}, {37, "uint1"}, {38, "uint6"}, {39, "uint3"}};
  const auto found = kNames.find(tensor_type.Integer(kTensorElement));
  if (found == kNames.end()) throw std::runtime_error("the program has a type that is not known");
  return found->second;
}

std::string TensorTypeText(const Message& tensor) {
  std::vector<std::string> lengths;
  for (const Message& length : tensor.List(kTensorLengths)) {
    lengths.push_back(length.Has(kOnly) ? std::to_string(length[kOnly].Integer(kOnly)) : "?");
  }
  if (lengths.empty()) return ElementName(tensor);
  return "tensor<" + ElementName(tensor) + ", [" + Joined(lengths) + "]>";
}

std::string TypeText(const Message& type) {
  if (!type.Has(kTypeState)) return TensorTypeText(type[kTypeTensor]);
  return "state<" + TensorTypeText(type[kTypeState][kOnly][kTypeTensor]) + ">";
}

std::string FloatText(float value) {
  char text[32];
  std::snprintf(text, sizeof text, "%a", value);
  return text;
}

template <typename Element>
std::vector<Element> Unpacked(std::string_view bytes) {
  std::vector<Element> elements(bytes.size() / sizeof(Element));
  bytes.copy(reinterpret_cast<char*>(elements.data()), elements.size() * sizeof(Element));
  return elements;
}

std::vector<std::string> ElementTexts(const Message& tensor, const std::string& element) {
  std::vector<std::string> texts;
  if (tensor.Has(kBytes) && element != "fp16") {
    throw std::runtime_error("the program holds " + element + " values outside its weight file");
  }
  for (const Half half : Unpacked<Half>(tensor[kBytes].Bytes(kOnly))) {
    texts.push_back(FloatText(FromHalf(half)));
  }
  for (const float value : Unpacked<float>(tensor[kFloats].Bytes(kOnly))) {
    texts.push_back(FloatText(value));
  }
  for (const int64_t value : tensor[kIntegers].Integers(kOnly))
    texts.push_back(std::to_string(value));
  for (const int64_t value : tensor[kBools].Integers(kOnly))
    texts.emplace_back(value ? "true" : "false");
  if (tensor.Has(kStrings)) texts.push_back('"' + tensor[kStrings].Text(kOnly) + '"');
  return texts;
}

std::string ValueText(const Message& value) {
  const std::string type = TypeText(value[kValueType]);
  if (value.Has(kValueBlob)) {
    const Message blob = value[kValueBlob];
    return type + "(BLOBFILE(path = string(\"" + blob.Text(kBlobFile) + "\"), offset = uint64(" +
           std::to_string(blob.Integer(kBlobOffset)) + ")))";
  }
  const Message tensor_type = value[kValueType][kTypeTensor];
  const std::string elements =
      Joined(ElementTexts(value[kValueImmediate][kOnly], ElementName(tensor_type)));
  return type + (tensor_type.Has(kTensorLengths) ? "([" + elements + "])" : "(" + elements + ")");
}

std::string Declarations(const std::vector<Message>& variables) {
  std::vector<std::string> texts;
  texts.reserve(variables.size());
  for (const Message& variable : variables) {
    texts.push_back(TypeText(variable[kVariableType]) + " " + variable.Text(kVariableName));
  }
  return Joined(texts);
}

std::string Statement(const Message& op) {
  std::vector<std::string> arguments;
  for (const auto& [name, argument] : op.Map(kOpArguments)) {
    std::vector<std::string> operands;
    for (const Message& operand : argument.List(kOnly)) {
      operands.push_back(operand.Has(kOperandValue) ? ValueText(operand[kOperandValue])
                                                    : operand.Text(kOperandName));
    }
    arguments.push_back(name + " = " +
                        (operands.size() == 1 ? operands[0] : "(" + Joined(operands) + ")"));
  }
  std::vector<std::string> attributes;
  for (const auto& [name, value] : op.Map(kOpAttributes)) {
    attributes.push_back(name + " = " + ValueText(value));
  }
  return (op.Has(kOpResults) ? Declarations(op.List(kOpResults)) + " = " : "") + op.Text(kOpKind) +
         "(" + Joined(arguments) + ")[" + Joined(attributes) + "];\n";
}

// Shorter than Apple's form, which also has types and default shapes.
std::string ShapeInformation(const std::vector<Message>& inputs) {
  std::vector<std::string> choices;
  for (const Message& input : inputs) {
    for (const Message& shape : input[kFeatureType][kFeatureArray][kArrayShapes].List(kOnly)) {
      choices.push_back(R"({"", {{")" + input.Text(kFeatureName) + "\", " +
                        ShapeText(shape.Integers(kOnly)) + "}}}");
    }
  }
  if (choices.empty()) return "";
  return R"( [FlexibleShapeInformation = ("EnumeratedShapes", {)" + Joined(choices) + "})]";
}

std::string FunctionText(const std::string& name, const Message& function,
                         const Message& description) {
  std::vector<Message> inputs = description.List(kDescriptionInputs);
  for (const Message& each : description.List(kDescriptionFunctions)) {
    if (each.Text(kInterfaceName) == name) inputs = each.List(kInterfaceInputs);
  }
  const Message block = function.Map(kFunctionBlocks)[function.Text(kFunctionOpset)];
  std::string text = "func " + name + "<ios18>(" + Declarations(function.List(kFunctionInputs)) +
                     ")" + ShapeInformation(inputs) + " {\n";
  for (const Message& op : block.List(kBlockOps)) text += Statement(op);
  const std::vector<std::string_view> outputs = block.All(kBlockOutputs);
  return text + "} -> (" + Joined({outputs.begin(), outputs.end()}) + ");\n";
}

std::string ProgramText(const Message& model) {
  const Message description = model[kModelDescription];
  std::string functions;
  for (const auto& [name, function] : model[kModelProgram].Map(kProgramFunctions)) {
    const bool first = name == description.Text(kDescriptionDefaultFunction);
    functions.insert(first ? 0 : functions.size(), FunctionText(name, function, description));
  }
  if (functions.empty()) throw std::runtime_error("the model is not an ML Program");
  return "program(1.3)\n"
         R"([buildInfo = dict<string, string>({{"coremlc-component-MIL", "0"}, {"coremlc-version", "0"}})])"
         "\n{\n" +
         functions + "}\n";
}

}  // namespace

void CompilePackage(const std::filesystem::path& package, const std::filesystem::path& compiled) {
  const std::filesystem::path source = package / "Data" / "com.apple.CoreML";
  std::ifstream specification(source / "model.mlmodel", std::ios::binary);
  if (!specification || !exists(package / "Manifest.json")) {
    throw std::runtime_error(package.string() + " is not a model package");
  }
  const std::string bytes(std::istreambuf_iterator<char>(specification), {});
  const std::string text = ProgramText(Message(bytes));
  create_directory(compiled);
  if (exists(source / "weights")) copy(source / "weights", compiled / "weights");
  if (!(std::ofstream(compiled / "model.mil") << text << std::flush) ||
      !std::ofstream(compiled / "coremldata.bin")) {
    throw std::runtime_error("cannot write to " + compiled.string());
  }
}

}  // namespace sim::coreml
