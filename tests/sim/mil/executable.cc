#include <algorithm>
#include <numeric>

#include "tests/sim/mil/arithmetic.h"
#include "tests/sim/mil/constants.h"
#include "tests/sim/mil/kernels.h"
#include "tests/sim/mil/matmul.h"
#include "tests/sim/mil/rules.h"
#include "tests/sim/mil/shapes.h"

namespace sim {
namespace {

// Its result is its operand's memory under another shape.
bool IsView(const Op& op) {
  return op.kind == "reshape" || op.kind == "expand_dims" || op.kind == "squeeze";
}

bool OnlyMoves(const Op& op) {
  return IsView(op) || op.kind == "transpose" || op.kind == "concat" || op.kind == "tile";
}

}  // namespace

class Executable::Impl {
 public:
  Impl(const std::filesystem::path& path, Options options)
      : program(Parse(path)), options_(options), multiplier_(options) {
    options.structure_only = false;
    report = CheckProgram(program, options);
    if (!report.ok()) throw MilError(report.errors[0].rule, report.errors[0].message);
    data_.resize(program.values.size());
    LoadConstants();
    PlanBuffers();
  }

  std::vector<NonFinite> Run(std::span<const Half* const> inputs, std::span<Half* const> outputs,
                             std::optional<int64_t> overflow_row) {
    non_finite_ = non_finite_constants_;
    for (size_t i = 0; i < inputs.size(); ++i) {
      data_[program.inputs[i]] = inputs[i];
      Inspect(program.inputs[i], inputs[i], non_finite_);
    }
    for (const Op& op : program.ops) {
      if (op.is_constant()) continue;
      if (IsView(op)) {
        data_[op.results[0]] = data_[op.Id("x")];
        continue;
      }
      Compute(op);
      if (overflow_row) InjectOverflow(op, *overflow_row);
      if (OnlyMoves(op) && non_finite_.empty()) continue;
      for (int id : op.results) Settle(id);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const int id = program.outputs[i];
      std::copy_n(data_[id], Count(id), outputs[i]);
    }
    return std::move(non_finite_);
  }

  Program program;
  Report report;

 private:
  [[nodiscard]] int64_t Count(int id) const { return ElementCount(program.values[id].type.shape); }
  [[nodiscard]] View ViewOf(int id) const { return {data_[id], program.values[id].type.shape}; }
  Half* Out(int id) { return buffers_[buffer_of_[id]].data(); }

  [[nodiscard]] bool IsConstant(int id) const {
    const Value& value = program.values[id];
    return value.literal || program.Source(value).starts_with("constexpr_");
  }

  [[nodiscard]] bool IsProjection(const Op& op) const {
    return op.kind == "matmul" && IsConstant(op.Id("y")) && program.Get(op, "y").type.rank() == 2;
  }

  // A weight that only matmuls read is kept in packed form alone.
  void LoadConstants() {
    BlobReader blobs(program, options_);
    for (int id = 0; id < std::ssize(program.values); ++id) {
      const Value& value = program.values[id];
      if (!IsConstant(id) || (value.type.element != "fp16" && value.type.element != "bool"))
        continue;
      bool dense = std::count(program.outputs.begin(), program.outputs.end(), id) > 0;
      std::set<bool> transposes;
      for (int reader : value.readers) {
        const Op& op = program.ops[reader];
        if (IsProjection(op) && op.Id("y") == id && op.Id("x") != id) {
          transposes.insert(program.Bool(op, "transpose_y"));
        } else if (!op.is_constant()) {
          dense = true;
        }
      }
      if (!dense && transposes.empty()) continue;
      std::vector<Half> halves = LoadConstant(program, value, blobs);
      Inspect(id, halves.data(), non_finite_constants_);
      for (bool transposed : transposes) {
        weights_[{id, transposed}].Pack(halves.data(), value.type.shape[transposed],
                                        value.type.shape[!transposed], transposed, options_);
      }
      if (dense) data_[id] = constants_.emplace_back(std::move(halves)).data();
    }
  }

  // Gives each result a buffer, which another takes over once the last reader has run.
  void PlanBuffers() {
    const int end = static_cast<int>(program.ops.size());
    std::vector<int> last_use(program.values.size());
    for (int id : program.outputs) last_use[id] = end;
    for (int id = static_cast<int>(program.values.size()) - 1; id >= 0; --id) {
      const Value& value = program.values[id];
      if (!value.readers.empty()) last_use[id] = std::max(last_use[id], value.readers.back());
      if (value.producer >= 0 && IsView(program.ops[value.producer])) {
        int& viewed = last_use[program.ops[value.producer].Id("x")];
        viewed = std::max(viewed, last_use[id]);
      }
    }
    buffer_of_.resize(program.values.size());
    std::vector<int> busy_until;
    for (int index = 0; index < end; ++index) {
      const Op& op = program.ops[index];
      if (op.is_constant() || IsView(op)) continue;
      for (int id : op.results) {
        const int64_t count = Count(id);
        size_t b = 0;
        while (b < buffers_.size() && (busy_until[b] >= index || std::ssize(buffers_[b]) != count))
          ++b;
        if (b == buffers_.size()) {
          buffers_.emplace_back(count);
          busy_until.emplace_back();
        }
        busy_until[b] = std::max(index, last_use[id]);
        buffer_of_[id] = b;
        data_[id] = buffers_[b].data();
      }
    }
  }

  // Records the value if it is not finite, and says whether it did.
  bool Inspect(int id, const Half* data, std::vector<NonFinite>& records) const {
    if (IsFinite(MaxMagnitude(data, Count(id)))) return false;
    const Value& value = program.values[id];
    records.push_back({value.name, value.producer < 0 ? "input" : program.ops[value.producer].kind,
                       Count(id) - std::count_if(data, data + Count(id), IsFinite)});
    return true;
  }

  // Applies to a fresh result the range of slices (rule 21), and turns NaN into infinity.
  void Settle(int id) {
    const std::span<Half> result(Out(id), Count(id));
    if (options_.chip < Chip::kM4 && IsOffsetSlice(program, id)) {
      for (Half& half : result) {
        if (std::abs(FromHalf(half)) > kNarrowRange) half = (half & kHalfSign) | kHalfInfinity;
      }
    }
    if (!Inspect(id, result.data(), non_finite_)) return;
    for (Half& half : result) {
      if (std::isnan(FromHalf(half))) half = kHalfInfinity;
    }
  }

  // The first projection tells how many rows the program has. Products with another number of
  // rows, such as a rotation of each head, are left alone.
  void InjectOverflow(const Op& op, int64_t row) {
    if (!IsProjection(op)) return;
    const int id = op.results[0];
    const int64_t width = program.values[id].type.shape.back();
    if (program_rows_ == 0) program_rows_ = Count(id) / width;
    if (Count(id) / width == program_rows_ && row >= 0 && row < program_rows_) {
      std::fill_n(Out(id) + row * width, width, kHalfInfinity);
    }
  }

  [[nodiscard]] bool IsInt8(const Op& op, std::string_view parameter) const {
    return program.Source(program.Get(op, parameter)) == "constexpr_affine_dequantize";
  }

  void Matmul(const Op& op, View x, const Shape& shape, Half* out) {
    std::vector<Half> transposed;
    if (program.Bool(op, "transpose_x")) {
      Shape order(x.shape.size());
      std::iota(order.begin(), order.end(), 0);
      std::swap(order.back(), order[order.size() - 2]);
      transposed.resize(ElementCount(x.shape));
      Transpose(x, order, transposed.data());
      x.data = transposed.data();
      std::swap(x.shape.back(), x.shape[x.shape.size() - 2]);
    }
    const bool transpose_y = program.Bool(op, "transpose_y");
    const auto weight = weights_.find({op.Id("y"), transpose_y});
    if (weight != weights_.end()) {
      multiplier_.Multiply(x.data, ElementCount(shape) / shape.back(), weight->second,
                           IsInt8(op, "y"), out);
    } else {
      multiplier_.Batched(x, ViewOf(op.Id("y")), transpose_y, IsInt8(op, "y"), shape, out);
    }
  }

  void Split(const Op& op, const View& x, const Shape& size) {
    const int64_t axis = AxisOf(program, op, std::ssize(size));
    Shape begin(size.size());
    for (int id : op.results) {
      Slice(x, begin, size, Out(id));
      begin[axis] += size[axis];
    }
  }

  void Select(const Op& op, const Shape& shape, Half* out) const {
    const std::vector<Half> condition = Broadcast(ViewOf(op.Id("cond")), shape);
    const std::vector<Half> a = Broadcast(ViewOf(op.Id("a")), shape);
    const std::vector<Half> b = Broadcast(ViewOf(op.Id("b")), shape);
    for (size_t i = 0; i < a.size(); ++i) out[i] = condition[i] != 0 ? a[i] : b[i];
  }

  void Compute(const Op& op) {
    const std::string& kind = op.kind;
    const Shape& shape = program.values[op.results[0]].type.shape;
    Half* out = Out(op.results[0]);
    if (kind == "select") return Select(op, shape, out);
    if (kind == "concat") {
      std::vector<View> parts;
      for (int id : op.arguments.at("values")) parts.push_back(ViewOf(id));
      return Concat(parts, AxisOf(program, op, std::ssize(shape)), shape, out);
    }
    const View x = ViewOf(op.Id("x"));
    const int64_t rank = std::ssize(x.shape);
    if (kind == "matmul") return Matmul(op, x, shape, out);
    if (op.Has("y")) return Binary(kind, x, ViewOf(op.Id("y")), shape, options_, out);
    if (kind == "transpose") return Transpose(x, program.Ints(op, "perm"), out);
    if (kind == "slice_by_size") return Slice(x, program.Ints(op, "begin"), shape, out);
    if (kind == "split") return Split(op, x, shape);
    if (kind == "tile") return Tile(x, program.Ints(op, "reps"), out);
    if (kind == "softmax") return Softmax(x, AxisOf(program, op, rank), out);
    if (kind.starts_with("reduce_"))
      return Reduce(kind, x, AxesOf(program, op, rank), options_, out);
    if (kind == "conv") {
      const ConvGeometry geometry{program.Ints(op, "strides"), program.Ints(op, "dilations"),
                                  ConvPadding(program, op), program.Int(op, "groups")};
      return multiplier_.Conv(x, ViewOf(op.Id("weight")), geometry, IsInt8(op, "weight"), shape,
                              out);
    }
    if (kind == "cast") {
      const bool to_bool = program.String(op, "dtype") == "bool";
      std::transform(x.data, x.data + ElementCount(shape), out,
                     [&](Half half) { return to_bool ? ToHalf(FromHalf(half) != 0) : half; });
      return;
    }
    const auto scalar = [&](const char* name) {
      return op.Has(name) ? program.Float(op, name) : 0;
    };
    Unary(kind, x, scalar(kind == "clip" ? "alpha" : "epsilon"), scalar("beta"), options_, out);
  }

  Options options_;
  Multiplier multiplier_;
  std::map<std::pair<int, bool>, PackedMatrix> weights_;  // By value, and whether transposed.
  std::vector<std::vector<Half>> constants_;
  std::vector<std::vector<Half>> buffers_;
  std::vector<size_t> buffer_of_;  // By value.
  std::vector<const Half*> data_;  // By value.
  std::vector<NonFinite> non_finite_constants_;
  std::vector<NonFinite> non_finite_;
  int64_t program_rows_ = 0;
};

Executable::Executable(const std::filesystem::path& path, const Options& options)
    : impl_(std::make_unique<Impl>(path, options)) {}

Executable::~Executable() = default;

const Report& Executable::report() const { return impl_->report; }

std::vector<NonFinite> Executable::Run(std::span<const Half* const> inputs,
                                       std::span<Half* const> outputs,
                                       std::optional<int64_t> overflow_row) {
  if (inputs.size() != report().inputs.size() || outputs.size() != report().outputs.size()) {
    throw std::invalid_argument("each port needs one buffer");
  }
  return impl_->Run(inputs, outputs, overflow_row);
}

Evaluation Executable::Evaluate(const Tensors& inputs) {
  std::vector<const Half*> from;
  for (const Port& port : report().inputs) {
    const auto given = inputs.find(port.name);
    if (given == inputs.end() || std::ssize(given->second) != ElementCount(port.shape)) {
      throw std::invalid_argument("input '" + port.name + "' needs " +
                                  std::to_string(ElementCount(port.shape)) + " values");
    }
    from.push_back(given->second.data());
  }
  Evaluation evaluation;
  std::vector<Half*> to;
  for (const Port& port : report().outputs) {
    std::vector<Half>& output = evaluation.outputs[port.name];
    output.resize(ElementCount(port.shape));
    to.push_back(output.data());
  }
  evaluation.non_finite = Run(from, to);
  return evaluation;
}

bool Executable::MayAlias(size_t input, size_t output) const {
  const Program& program = impl_->program;
  const Value& before = program.values[program.inputs.at(input)];
  const Value& after = program.values[program.outputs.at(output)];
  if (before.type != after.type || before.readers.size() != 1 || program.Source(after) != "add") {
    return false;
  }
  const Op& reader = program.ops[before.readers[0]];
  const Op& add = program.ops[after.producer];
  return reader.kind == "mul" &&
         (add.Id("x") == reader.results[0] || add.Id("y") == reader.results[0]);
}

}  // namespace sim
