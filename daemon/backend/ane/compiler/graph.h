#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "daemon/backend/ane/compiler/blob.h"
#include "daemon/backend/ane/compiler/program.h"

namespace anelmd::ane {

using Dims = std::vector<int>;

// An fp16 tensor of one graph.
struct Value {
  int node = -1;
  Dims dims;
};

// What one run of a graph involves.
struct Work {
  int ops = 0;  // without constants
  int longest_axis = 0;
  int64_t flops = 0;                    // of matmuls
  int64_t result_bytes = 0;             // of every op but reshape
  std::array<int64_t, 3> weights = {};  // elements read from the blob, by WeightFormat
};

// Builds one MIL function, inferring each result's shape. Operands that do not fit are a bug in
// the caller, and abort.
class Graph {
 public:
  Value Input(Port port);
  // Gives `value`, which must be an op's result, the port's name, and the port its shape.
  void Output(const Value& value, Port port);

  // A blob's tensor that is used twice is declared once.
  Value Constant(const BlobRef& tensor);
  Value Scalar(float value);
  Value Int8Weight(const BlobRef& codes, const BlobRef& row_scales);
  Value Int4Weight(const BlobRef& indices, const BlobRef& table);

  // These broadcast as NumPy does.
  Value Add(const Value& x, const Value& y) { return Binary("add", x, y); }
  Value Mul(const Value& x, const Value& y) { return Binary("mul", x, y); }
  Value Div(const Value& x, const Value& y) { return Binary("real_div", x, y); }
  Value Max(const Value& x, const Value& y) { return Binary("maximum", x, y); }
  Value Min(const Value& x, const Value& y) { return Binary("minimum", x, y); }
  Value Scale(const Value& x, float factor) { return factor == 1 ? x : Mul(x, Scalar(factor)); }

  Value Abs(const Value& x) { return Op("abs", x.dims, {{"x", x}}); }
  Value Silu(const Value& x) { return Op("silu", x.dims, {{"x", x}}); }
  Value Tanh(const Value& x) { return Op("tanh", x.dims, {{"x", x}}); }
  Value Clip(const Value& x, float limit);

  // These work along the last axis. A reduction leaves it with extent 1.
  Value Softmax(const Value& x);
  Value L2Norm(const Value& x) { return Reduce("reduce_l2_norm", x); }
  Value Largest(const Value& x) { return Reduce("reduce_max", x); }
  Value Slice(const Value& x, int begin, int size);

  // `y` has the leading axes of `x`, or none.
  Value MatMul(const Value& x, const Value& y) { return Product(x, y, false); }
  Value MatMulTransposed(const Value& x, const Value& y) { return Product(x, y, true); }

  Value Reshape(const Value& x, const Dims& dims);
  Value Transpose(const Value& x, const std::vector<int>& order);
  Value Concat(const Value& x, const Value& y, int axis);

  [[nodiscard]] const Work& work() const { return work_; }
  [[nodiscard]] const std::vector<Port>& inputs() const { return inputs_; }
  [[nodiscard]] const std::vector<Port>& outputs() const { return outputs_; }
  [[nodiscard]] std::string Mil() const;

 private:
  struct Argument {
    Argument(std::string_view name, const Value& value) : name(name), nodes{value.node} {}
    Argument(std::string_view name, std::vector<int> nodes) : name(name), nodes(std::move(nodes)) {}
    Argument(std::string_view name, bool flag)
        : name(name), literal(flag ? "bool(true)" : "bool(false)") {}

    std::string_view name;
    std::vector<int> nodes;  // more than one make a tuple
    std::string_view literal;
  };

  struct Node {
    std::string name;
    std::string type;
    std::string_view op;  // empty for an input
    std::vector<Argument> arguments;
    std::string attributes;  // after the name
  };

  Value Append(Node node, Dims dims);
  Value Literal(const std::string& type, std::string_view text);
  Value Integers(const std::vector<int>& values);
  Value Op(std::string_view op, const Dims& dims, std::vector<Argument> arguments);
  Value Binary(std::string_view op, const Value& x, const Value& y);
  Value Reduce(std::string_view op, const Value& x);
  Value Product(const Value& x, const Value& y, bool transpose_y);
  std::string BlobLiteral(const BlobRef& tensor);
  [[nodiscard]] std::string Statement(const Node& node) const;

  std::vector<Node> nodes_;
  std::map<int64_t, Value> constants_;  // by offset in the blob
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  Work work_;
};

}  // namespace anelmd::ane
