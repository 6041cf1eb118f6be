#include "daemon/backend/ane/compiler/graph.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "daemon/base/half.h"

namespace anelmd::ane {
namespace {

int64_t Elements(const Dims& dims) {
  return std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies<>());
}

int LastAxis(const Value& value) { return static_cast<int>(value.dims.size()) - 1; }

void AppendItem(std::string& list, std::string_view item) {
  if (!list.empty()) list += ", ";
  list += item;
}

std::string List(const std::vector<int>& values) {
  std::string items;
  for (const int value : values) AppendItem(items, std::to_string(value));
  return "[" + items + "]";
}

std::string TensorType(std::string_view element, const Dims& dims) {
  return fmt::format("tensor<{}, {}>", element, List(dims));
}

std::string TensorType(const BlobRef& tensor) {
  return TensorType(tensor.format == WeightFormat::kInt4 ? "uint4" : FormatName(tensor.format),
                    tensor.dims);
}

}  // namespace

Value Graph::Append(Node node, Dims dims) {
  const int id = static_cast<int>(nodes_.size());
  if (node.name.empty()) node.name = fmt::format("t{}", id);
  nodes_.push_back(std::move(node));
  for (const int extent : dims) work_.longest_axis = std::max(work_.longest_axis, extent);
  return {id, std::move(dims)};
}

Value Graph::Input(Port port) {
  Value value = Append({.name = port.name, .type = TensorType("fp16", port.dims)}, port.dims);
  inputs_.push_back(std::move(port));
  return value;
}

void Graph::Output(const Value& value, Port port) {
  ANELM_CHECK(!nodes_[value.node].arguments.empty());
  nodes_[value.node].name = port.name;
  port.dims = value.dims;
  outputs_.push_back(std::move(port));
}

Value Graph::Literal(const std::string& type, std::string_view text) {
  return Append(
      {.type = type, .op = "const", .attributes = fmt::format("val = {}({})", type, text)}, {});
}

Value Graph::Integers(const std::vector<int>& values) {
  return Literal(TensorType("int32", {static_cast<int>(values.size())}), List(values));
}

Value Graph::Scalar(float value) {
  return Literal("fp16", fmt::format("{:.13a}", double{HalfToFloat(FloatToHalf(value))}));
}

std::string Graph::BlobLiteral(const BlobRef& tensor) {
  work_.weights[static_cast<size_t>(tensor.format)] += Elements(tensor.dims);
  return fmt::format(
      R"({}(BLOBFILE(path = string("@model_path/weights.bin"), offset = uint64({}))))",
      TensorType(tensor), tensor.offset);
}

Value Graph::Constant(const BlobRef& tensor) {
  const auto [entry, is_new] = constants_.try_emplace(tensor.offset);
  if (is_new) {
    entry->second = Append(
        {.type = TensorType(tensor), .op = "const", .attributes = "val = " + BlobLiteral(tensor)},
        tensor.dims);
  }
  return entry->second;
}

Value Graph::Int8Weight(const BlobRef& codes, const BlobRef& row_scales) {
  return Append({.type = TensorType("fp16", codes.dims),
                 .op = "constexpr_affine_dequantize",
                 .attributes = fmt::format(
                     "axis = int32(0), quantized_data = {}, scale = {}, zero_point = int8(0)",
                     BlobLiteral(codes), BlobLiteral(row_scales))},
                codes.dims);
}

Value Graph::Int4Weight(const BlobRef& indices, const BlobRef& table) {
  return Append({.type = TensorType("fp16", indices.dims),
                 .op = "constexpr_lut_to_dense",
                 .arguments = {{"indices", Constant(indices)}, {"lut", Constant(table)}}},
                indices.dims);
}

Value Graph::Op(std::string_view op, const Dims& dims, std::vector<Argument> arguments) {
  ++work_.ops;
  if (op != "reshape") work_.result_bytes += 2 * Elements(dims);
  return Append({.type = TensorType("fp16", dims), .op = op, .arguments = std::move(arguments)},
                dims);
}

Value Graph::Binary(std::string_view op, const Value& x, const Value& y) {
  const bool x_is_longer = x.dims.size() >= y.dims.size();
  Dims dims = x_is_longer ? x.dims : y.dims;
  const Dims& other = x_is_longer ? y.dims : x.dims;
  for (size_t i = 0; i < other.size(); ++i) {
    int& extent = dims[dims.size() - other.size() + i];
    ANELM_CHECK(extent == other[i] || extent == 1 || other[i] == 1);
    extent = std::max(extent, other[i]);
  }
  return Op(op, dims, {{"x", x}, {"y", y}});
}

Value Graph::Clip(const Value& x, float limit) {
  return Op("clip", x.dims, {{"alpha", Scalar(-limit)}, {"beta", Scalar(limit)}, {"x", x}});
}

Value Graph::Softmax(const Value& x) {
  return Op("softmax", x.dims, {{"axis", Literal("int32", std::to_string(LastAxis(x)))}, {"x", x}});
}

Value Graph::Reduce(std::string_view op, const Value& x) {
  Dims dims = x.dims;
  dims.back() = 1;
  return Op(op, dims,
            {{"axes", Integers({LastAxis(x)})}, {"keep_dims", Literal("bool", "true")}, {"x", x}});
}

Value Graph::Slice(const Value& x, int begin, int size) {
  ANELM_CHECK(begin >= 0 && size > 0 && begin + size <= x.dims.back());
  std::vector<int> corner(x.dims.size());
  corner.back() = begin;
  Dims dims = x.dims;
  dims.back() = size;
  return Op("slice_by_size", dims,
            {{"begin", Integers(corner)}, {"size", Integers(dims)}, {"x", x}});
}

Value Graph::Product(const Value& x, const Value& y, bool transpose_y) {
  ANELM_CHECK(x.dims.size() >= 2 && y.dims.size() >= 2);
  ANELM_CHECK(y.dims.size() == 2 ||
              std::equal(x.dims.begin(), x.dims.end() - 2, y.dims.begin(), y.dims.end() - 2));
  const int rows = y.dims[y.dims.size() - 2];
  const int columns = y.dims.back();
  ANELM_CHECK(x.dims.back() == (transpose_y ? columns : rows));
  Dims dims = x.dims;
  dims.back() = transpose_y ? rows : columns;
  work_.flops += 2 * Elements(dims) * x.dims.back();
  return Op("matmul", dims,
            {{"transpose_x", false}, {"transpose_y", transpose_y}, {"x", x}, {"y", y}});
}

Value Graph::Reshape(const Value& x, const Dims& dims) {
  ANELM_CHECK(Elements(dims) == Elements(x.dims));
  return dims == x.dims ? x : Op("reshape", dims, {{"shape", Integers(dims)}, {"x", x}});
}

Value Graph::Transpose(const Value& x, const std::vector<int>& order) {
  ANELM_CHECK(order.size() == x.dims.size());
  Dims dims;
  for (const int axis : order) dims.push_back(x.dims[axis]);
  return Op("transpose", dims, {{"perm", Integers(order)}, {"x", x}});
}

Value Graph::Concat(const Value& x, const Value& y, int axis) {
  Dims dims = x.dims;
  dims[axis] = y.dims[axis];
  ANELM_CHECK(dims == y.dims);
  dims[axis] += x.dims[axis];
  return Op("concat", dims,
            {{"axis", Literal("int32", std::to_string(axis))},
             {"interleave", Literal("bool", "false")},
             {"values", std::vector<int>{x.node, y.node}}});
}

std::string Graph::Statement(const Node& node) const {
  std::string arguments;
  for (const Argument& argument : node.arguments) {
    std::string value(argument.literal);
    for (const int id : argument.nodes) AppendItem(value, nodes_[id].name);
    if (argument.nodes.size() > 1) value = fmt::format("({})", value);
    AppendItem(arguments, fmt::format("{} = {}", argument.name, value));
  }
  std::string attributes = fmt::format(R"(name = string("{}"))", node.name);
  if (!node.attributes.empty()) AppendItem(attributes, node.attributes);
  return fmt::format("        {} {} = {}({})[{}];\n", node.type, node.name, node.op, arguments,
                     attributes);
}

std::string Graph::Mil() const {
  constexpr std::string_view kHeader =
      "program(1.3)\n"
      R"([buildInfo = dict<string, string>({{"coremlc-component-MIL", "3520.4.1"}, )"
      R"({"coremlc-version", "3520.5.1"}})])";
  std::string parameters;
  std::string body;
  for (const Node& node : nodes_) {
    if (node.op.empty()) {
      AppendItem(parameters, node.type + " " + node.name);
    } else {
      body += Statement(node);
    }
  }
  std::string results;
  for (const Port& port : outputs_) AppendItem(results, port.name);
  return fmt::format("{}\n{{\n    func main<ios18>({}) {{\n{}    }} -> ({});\n}}\n", kHeader,
                     parameters, body, results);
}

}  // namespace anelmd::ane
