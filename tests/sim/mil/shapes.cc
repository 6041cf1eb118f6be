#include "tests/sim/mil/shapes.h"

#include <algorithm>
#include <sstream>

namespace sim {
namespace {

// Each method gives the result types of one family of ops.
class Inference {
 public:
  using Types = std::vector<Type>;

  Inference(const Program& program, const Op& op) : program_(program), op_(op) {}

  Types Const() const { return {TypeOf("val")}; }
  Types Unary() const { return Fp16(Data("x")); }
  Types Binary() const { return Fp16(Broadcast(Data("x"), Data("y"))); }
  Types Compare() const { return {{"bool", Broadcast(Data("x"), Data("y"))}}; }

  Types Select() const {
    return Fp16(Broadcast(Data("cond", "bool"), Broadcast(Data("a"), Data("b"))));
  }

  Types UnaryWithScalars() const {
    for (const char* scalar : {"epsilon", "alpha", "beta"}) {
      if (op_.Has(scalar)) (void)program_.Float(op_, scalar);
    }
    return Unary();
  }

  Types Gelu() const {
    Require(program_.String(op_, "mode") == "EXACT", "the mode must be EXACT");
    return Unary();
  }

  Types Cast() const {
    const std::string to = program_.String(op_, "dtype");
    for (const std::string& element : {to, TypeOf("x").element}) {
      Require(element == "fp16" || element == "bool", "data is fp16 or bool, not " + element);
    }
    return {{to, TypeOf("x").shape}};
  }

  Types Softmax() const {
    AxisOf(program_, op_, TypeOf("x").rank());
    return Unary();
  }

  Types Reduce() const {
    Shape shape = Data("x");
    for (int64_t axis : AxesOf(program_, op_, std::ssize(shape))) {
      shape[axis] = program_.Bool(op_, "keep_dims") ? 1 : 0;
    }
    std::erase(shape, 0);
    return Fp16(shape);
  }

  Types Matmul() const {
    Shape x = Data("x");
    Shape y = Data("y");
    Require(x.size() >= 2 && y.size() >= 2, "both operands need rank 2 or more");
    if (program_.Bool(op_, "transpose_x")) std::swap(x.back(), x[x.size() - 2]);
    if (program_.Bool(op_, "transpose_y")) std::swap(y.back(), y[y.size() - 2]);
    Require(x.back() == y[y.size() - 2], "the contracted lengths differ");
    Shape shape = Broadcast({x.begin(), x.end() - 2}, {y.begin(), y.end() - 2});
    shape.insert(shape.end(), {x[x.size() - 2], y.back()});
    return Fp16(shape);
  }

  Types Conv() const {
    const Shape x = Data("x");
    const Shape weight = Data("weight");
    const Shape strides = program_.Ints(op_, "strides");
    const Shape dilations = program_.Ints(op_, "dilations");
    const int64_t groups = program_.Int(op_, "groups");
    Require(x.size() == 4 && weight.size() == 4 && strides.size() == 2 && dilations.size() == 2,
            "only two spatial axes are known");
    Require(std::min({strides[0], strides[1], dilations[0], dilations[1], groups}) >= 1,
            "strides, dilations and groups must be positive");
    Require(x[1] == weight[1] * groups && weight[0] % groups == 0, "the channels do not match");
    const Shape pad = ConvPadding(program_, op_);
    Shape shape = {x[0], weight[0]};
    for (int i = 0; i < 2; ++i) {
      const int64_t room =
          x[2 + i] + pad[2 * i] + pad[2 * i + 1] - (weight[2 + i] - 1) * dilations[i] - 1;
      Require(room >= 0, "the kernel is larger than the input");
      shape.push_back(room / strides[i] + 1);
    }
    return Fp16(shape);
  }

  Types Reshape() const {
    Shape shape = program_.Ints(op_, "shape");
    int64_t left = ElementCount(Data("x"));
    const auto open = std::find(shape.begin(), shape.end(), -1);
    for (auto length = shape.begin(); length != shape.end(); ++length) {
      if (length == open) continue;
      Require(*length > 0 && left % *length == 0, "the number of elements changes");
      left /= *length;
    }
    if (open != shape.end()) *open = std::exchange(left, 1);
    Require(left == 1, "the number of elements changes");
    return Fp16(shape);
  }

  Types ExpandDims() const {
    Shape shape = Data("x");
    const int64_t rank = std::ssize(shape) + std::ssize(program_.Ints(op_, "axes"));
    for (int64_t axis : AxesOf(program_, op_, rank)) shape.insert(shape.begin() + axis, 1);
    return Fp16(shape);
  }

  Types Squeeze() const {
    Shape shape = Data("x");
    for (int64_t axis : AxesOf(program_, op_, std::ssize(shape))) {
      Require(std::exchange(shape[axis], 0) == 1, "a squeezed axis must have length 1");
    }
    std::erase(shape, 0);
    return Fp16(shape);
  }

  Types Transpose() const {
    Shape x = Data("x");
    Shape shape;
    for (int64_t axis : PerAxis("perm")) {
      Require(axis >= 0 && axis < std::ssize(x) && x[axis] != 0, "'perm' is not a permutation");
      shape.push_back(std::exchange(x[axis], 0));
    }
    return Fp16(shape);
  }

  Types Slice() const {
    const Shape x = Data("x");
    const Shape begin = PerAxis("begin");
    Shape size = PerAxis("size");
    for (size_t i = 0; i < x.size(); ++i) {
      if (size[i] == -1) size[i] = x[i] - begin[i];
      Require(begin[i] >= 0 && size[i] > 0 && begin[i] + size[i] <= x[i], "it is out of bounds");
    }
    return Fp16(size);
  }

  Types Tile() const {
    Shape shape = Data("x");
    const Shape reps = PerAxis("reps");
    for (size_t i = 0; i < shape.size(); ++i) {
      Require((reps[i] >= 1 && reps[i] <= 4) || reps[i] == 8, "factors are 1, 2, 3, 4 or 8", 15);
      shape[i] *= reps[i];
    }
    return Fp16(shape);
  }

  Types Concat() const {
    Require(!program_.Bool(op_, "interleave"), "'interleave' must be false");
    Shape shape = Data("values");
    const int64_t axis = AxisOf(program_, op_, std::ssize(shape));
    int64_t total = 0;
    for (int id : op_.arguments.at("values")) {
      const Type& part = program_.values[id].type;
      Require(part.shape.size() == shape.size(), "the operands differ in rank");
      total += shape[axis] = part.shape[axis];
      Require(part == Type{"fp16", shape}, "the operands differ off the axis");
    }
    shape[axis] = total;
    return Fp16(shape);
  }

  Types Split() const {
    Shape shape = Data("x");
    const int64_t axis = AxisOf(program_, op_, std::ssize(shape));
    const int64_t parts = program_.Int(op_, "num_splits");
    Require(parts == std::ssize(op_.results), "'num_splits' is not the number of results");
    Require(shape[axis] % parts == 0, "the axis does not divide evenly");
    shape[axis] /= parts;
    return Types(parts, {"fp16", shape});
  }

  Types AffineDequantize() const {
    const Shape data = Stored("quantized_data", "int8");
    Require(program_.Int(op_, "axis") == 0, "the axis must be 0");
    Require(Stored("zero_point", "int8").empty() &&
                program_.Get(op_, "zero_point").literal->numbers == std::vector<double>{0},
            "the zero point must be int8(0)");
    Require(data.size() >= 2 && Stored("scale", "fp16") == Shape{data[0]},
            "it needs one scale for each row");
    return Fp16(data);
  }

  Types LutToDense() const {
    const Shape indices = Stored("indices", "uint4");
    const Shape lut = Stored("lut", "fp16");
    Require(indices.size() >= 2 && lut.size() == indices.size() + 2,
            "the table's rank must be that of the indices plus 2");
    Require(
        lut[lut.size() - 2] == 16 && ElementCount(lut) == lut[0] * 16 && indices[0] % lut[0] == 0,
        "the table must be [G, 1, 16, 1], where G divides the rows");
    Require(ElementCount(indices) / indices[0] % 2 == 0, "a row must fill whole bytes");
    return Fp16(indices);
  }

  Types Blockwise() const {
    const Shape data = Stored("data", "int8");
    const Shape scale = Stored("scale", "fp16");
    Require(scale.size() == data.size(), "the scale must have the data's rank");
    for (size_t i = 0; i < data.size(); ++i) {
      Require(data[i] % scale[i] == 0, "the blocks do not divide the data");
    }
    if (op_.Has("offset")) {
      Require(Stored("offset", TypeOf("offset").element == "fp16" ? "fp16" : "int8") == scale,
              "the offset must have the scale's shape");
    }
    return Fp16(data);
  }

  Types SparseToDense() const {
    Require(Stored("nonzero_data", "fp16").size() == 1, "'nonzero_data' must be flat");
    return Fp16(Stored("mask", "uint1"));
  }

  void Require(bool holds, const std::string& message, int rule = 0) const {
    if (rule == 0) rule = op_.kind.starts_with("constexpr_") ? 18 : 14;
    if (!holds) throw program_.Error(rule, op_.where, op_.kind + ": " + message);
  }

 private:
  static Types Fp16(Shape shape) { return {{"fp16", std::move(shape)}}; }
  const Type& TypeOf(const std::string& name) const { return program_.Get(op_, name).type; }

  Shape Data(const std::string& name, const std::string& element = "fp16") const {
    Require(TypeOf(name).element == element,
            "'" + name + "' must be " + element + ", not " + TypeOf(name).element);
    return TypeOf(name).shape;
  }

  Shape Stored(const std::string& name, const std::string& element) const {
    Require(program_.Get(op_, name).literal.has_value(), "'" + name + "' must be a const");
    return Data(name, element);
  }

  Shape PerAxis(const std::string& name) const {
    Shape list = program_.Ints(op_, name);
    Require(list.size() == TypeOf("x").shape.size(), "'" + name + "' needs an entry for each axis");
    return list;
  }

  Shape Broadcast(Shape a, Shape b) const {
    if (a.size() < b.size()) a.swap(b);
    b.insert(b.begin(), a.size() - b.size(), 1);
    for (size_t i = 0; i < a.size(); ++i) {
      Require(
          a[i] == b[i] || a[i] == 1 || b[i] == 1,
          "lengths " + std::to_string(a[i]) + " and " + std::to_string(b[i]) + " do not broadcast");
      a[i] = std::max(a[i], b[i]);
    }
    return a;
  }

  const Program& program_;
  const Op& op_;
};

// Each list of names is separated by spaces.
struct Family {
  std::string_view ops;
  Inference::Types (Inference::*infer)() const;
  std::string_view arguments;
  std::string_view attributes;
  std::string_view optional_arguments;
};

constexpr Family kFamilies[] = {
    {"const", &Inference::Const, "", "val"},
    {"add mul real_div maximum sub minimum pow", &Inference::Binary, "x y"},
    {"matmul", &Inference::Matmul, "transpose_x transpose_y x y"},
    {"reshape", &Inference::Reshape, "shape x"},
    {"silu sigmoid tanh exp sqrt abs sin cos", &Inference::Unary, "x"},
    {"rsqrt log inverse", &Inference::UnaryWithScalars, "epsilon x"},
    {"clip", &Inference::UnaryWithScalars, "alpha beta x"},
    {"gelu", &Inference::Gelu, "mode x"},
    {"softmax", &Inference::Softmax, "axis x"},
    {"reduce_l2_norm reduce_sum reduce_mean reduce_max", &Inference::Reduce, "axes keep_dims x"},
    {"transpose", &Inference::Transpose, "perm x"},
    {"slice_by_size", &Inference::Slice, "begin size x"},
    {"concat", &Inference::Concat, "axis interleave values"},
    {"split", &Inference::Split, "axis num_splits x"},
    {"tile", &Inference::Tile, "reps x"},
    {"expand_dims", &Inference::ExpandDims, "axes x"},
    {"squeeze", &Inference::Squeeze, "axes x"},
    {"less greater", &Inference::Compare, "x y"},
    {"select", &Inference::Select, "cond a b"},
    {"cast", &Inference::Cast, "dtype x"},
    {"conv", &Inference::Conv, "dilations groups pad pad_type strides weight x"},
    {"constexpr_affine_dequantize", &Inference::AffineDequantize, "",
     "axis quantized_data scale zero_point"},
    {"constexpr_lut_to_dense", &Inference::LutToDense, "indices lut"},
    {"constexpr_blockwise_shift_scale", &Inference::Blockwise, "data scale", "", "offset"},
    {"constexpr_sparse_to_dense", &Inference::SparseToDense, "mask nonzero_data"},
};

bool Lists(std::string_view list, const std::string& word) {
  return (" " + std::string(list) + " ").find(" " + word + " ") != std::string::npos;
}

int64_t FromFront(const Program& program, const Op& op, int64_t axis, int64_t rank) {
  Inference(program, op)
      .Require(axis >= -rank && axis < rank, "there is no axis " + std::to_string(axis));
  return axis < 0 ? axis + rank : axis;
}

}  // namespace

std::vector<Type> InferTypes(const Program& program, const Op& op) {
  const Inference inference(program, op);
  const Family* family = std::find_if(std::begin(kFamilies), std::end(kFamilies),
                                      [&](const Family& each) { return Lists(each.ops, op.kind); });
  inference.Require(family != std::end(kFamilies), "the op is not supported", 14);
  for (const auto& [name, ids] : op.arguments) {
    inference.Require(Lists(family->arguments, name) || Lists(family->optional_arguments, name),
                      "it takes no argument '" + name + "'");
  }
  for (const auto& [name, id] : op.attributes) {
    inference.Require(name == "name" || Lists(family->attributes, name),
                      "it takes no attribute '" + name + "'");
  }
  std::istringstream needed(std::string(family->arguments) + " " + std::string(family->attributes));
  for (std::string name; needed >> name;)
    inference.Require(op.Has(name), "it lacks '" + name + "'");
  return (inference.*family->infer)();
}

bool IsProven(const Op& op) {
  return op.is_constant() ||
         Lists(
             "matmul add mul real_div maximum silu softmax reduce_l2_norm reshape transpose "
             "slice_by_size concat",
             op.kind);
}

int64_t AxisOf(const Program& program, const Op& op, int64_t rank) {
  return FromFront(program, op, program.Int(op, "axis"), rank);
}

Shape AxesOf(const Program& program, const Op& op, int64_t rank) {
  std::set<int64_t> axes;
  for (int64_t axis : program.Ints(op, "axes")) {
    Inference(program, op)
        .Require(axes.insert(FromFront(program, op, axis, rank)).second, "an axis is repeated");
  }
  return {axes.begin(), axes.end()};
}

Shape ConvPadding(const Program& program, const Op& op) {
  const std::string type = program.String(op, "pad_type");
  Shape pad = program.Ints(op, "pad");
  Inference(program, op)
      .Require(Lists("valid same custom", type) && pad.size() == 4 &&
                   *std::min_element(pad.begin(), pad.end()) >= 0,
               "padding must be valid, same or custom, with four amounts");
  if (type == "custom") return pad;
  for (int i = 0; i < 2; ++i) {
    const int64_t length = program.Get(op, "x").type.shape[2 + i];
    const int64_t taps = program.Get(op, "weight").type.shape[2 + i];
    const int64_t stride = program.Ints(op, "strides")[i];
    const int64_t reach =
        (length - 1) / stride * stride + (taps - 1) * program.Ints(op, "dilations")[i] + 1;
    const int64_t total = type == "same" ? std::max<int64_t>(reach - length, 0) : 0;
    pad[2 * i] = total / 2;
    pad[2 * i + 1] = total - total / 2;
  }
  return pad;
}

}  // namespace sim
