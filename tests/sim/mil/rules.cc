#include "tests/sim/mil/rules.h"

#include <algorithm>

#include "tests/sim/mil/blob.h"
#include "tests/sim/mil/shapes.h"

namespace sim {
namespace {

constexpr int64_t kMaxRank = 5;
constexpr size_t kMaxPorts = 127;
constexpr int64_t kMaxWeightBytes = 1'600'000'000;
constexpr size_t kMaxWeightFiles = 15;
constexpr int kMaxOps = 1900;

bool IsUniform(const Literal& literal) {
  const std::vector<double>& numbers = literal.numbers;
  return !literal.blob &&
         std::all_of(numbers.begin(), numbers.end(), [&](double n) { return n == numbers[0]; });
}

class Checker {
 public:
  Checker(const Program& program, const Options& options) : program_(program), options_(options) {}

  Report Run() && {
    for (const Value& value : program_.values) CheckLimits(value);
    for (const Op& op : program_.ops) {
      Record(op);
      try {
        CheckTypes(op);
        // A pattern spans several ops, and can be read only if all before it are well formed.
        if (well_formed_) CheckPatterns(op);
      } catch (const MilError& error) {
        report_.errors.push_back({error.rule(), error.what()});
        well_formed_ = false;
      }
    }
    CheckPorts();
    CheckWeights();
    CheckTotal(report_.op_count, kMaxOps, "ops");
    return std::move(report_);
  }

 private:
  void RejectIf(bool broken, int rule, Location where, const std::string& message) {
    if (broken) report_.errors.push_back({rule, program_.Error(rule, where, message).what()});
  }

  // Each message is given once, at its first place.
  void Warn(int rule, Location where, const std::string& message) {
    if (!warned_.insert(message).second) return;
    report_.warnings.push_back({rule, program_.Error(rule, where, message).what()});
  }

  void CheckTotal(uint64_t total, uint64_t limit, const std::string& what) {
    RejectIf(total > limit, 16, {},
             std::to_string(total) + " " + what + " exceed the limit of " + std::to_string(limit));
  }

  [[nodiscard]] bool IsReadBy(const Value& value, std::string_view kind) const {
    return std::any_of(value.readers.begin(), value.readers.end(),
                       [&](int reader) { return program_.ops[reader].kind == kind; });
  }

  void CheckLimits(const Value& value) {
    if (value.name.empty() && value.readers.empty()) return;  // An attribute: its result counts.
    const Type& type = value.type;
    const std::string subject = "'" + value.name + "', a " + type.ToString();
    RejectIf(type.rank() > kMaxRank, 15, value.where, subject + ", has a rank above 5");
    if (type.rank() == 1 && IsReadBy(value, "constexpr_sparse_to_dense")) return;
    const int64_t limit = options_.chip >= Chip::kM4 ? 65536 : 16384;
    RejectIf(
        std::any_of(type.shape.begin(), type.shape.end(), [&](int64_t n) { return n > limit; }), 15,
        value.where, subject + ", has an axis longer than " + std::to_string(limit));
  }

  void Record(const Op& op) {
    report_.ops.insert(op.kind);
    if (!op.is_constant()) ++report_.op_count;
    for (const auto& [name, id] : op.attributes) report_.parameters.emplace(op.kind, name);
    for (const auto& [name, ids] : op.arguments) {
      report_.parameters.emplace(op.kind, name);
      for (int id : ids) {
        const Value& value = program_.values[id];
        if (value.name.empty() && value.type.rank() > 0) {
          Warn(14, value.where, op.kind + " has a tensor literal as '" + name + "'; use a const");
        }
      }
    }
  }

  void CheckTypes(const Op& op) {
    const std::vector<Type> types = InferTypes(program_, op);
    if (types.size() != op.results.size()) {
      throw program_.Error(14, op.where, op.kind + " has the wrong number of results");
    }
    for (size_t i = 0; i < types.size(); ++i) {
      const Value& result = program_.values[op.results[i]];
      if (result.type == types[i]) continue;
      throw program_.Error(14, result.where,
                           "'" + result.name + "' is declared " + result.type.ToString() + " but " +
                               op.kind + " gives " + types[i].ToString());
    }
    if (!IsProven(op)) Warn(14, op.where, op.kind + " is in no decoder known to run on hardware");
  }

  void CheckPatterns(const Op& op) {
    const auto source = [&](const char* name) { return program_.Source(program_.Get(op, name)); };
    if (op.kind == "reshape" || op.kind == "expand_dims" || op.kind == "squeeze") {
      RejectIf(source("x").starts_with("constexpr_"), 18, op.where,
               "a constexpr result cannot be reshaped");
    } else if (op.kind == "matmul") {
      constexpr std::string_view kBlockwise = "constexpr_blockwise_shift_scale";
      RejectIf(source("x") == kBlockwise || source("y") == kBlockwise, 18, op.where,
               "blockwise data cannot go straight into matmul");
    } else if (op.kind == "constexpr_lut_to_dense") {
      if (program_.Get(op, "lut").type.shape[0] > 1) {
        Warn(18, op.where, "grouped tables are not known to compile through e5rt");
      }
    } else if (op.kind == "mul") {
      CheckProduct(op, program_.Get(op, "x"), program_.Get(op, "y"));
      CheckProduct(op, program_.Get(op, "y"), program_.Get(op, "x"));
    } else if (op.kind == "sin" || op.kind == "cos") {
      RejectIf(options_.chip < Chip::kM3, 19, op.where, op.kind + " needs an M3 or later");
    } else if (op.kind == "conv") {
      RejectIf(!program_.Get(op, "weight").literal && !source("weight").starts_with("constexpr_") &&
                   program_.Get(op, "x").type.shape[0] > 1,
               19, op.where, "conv with a run-time weight needs a batch of 1");
    } else if (op.kind == "concat") {
      int slices = 0;
      for (int id : op.arguments.at("values")) slices += IsOffsetSlice(program_, id);
      RejectIf(slices > 1 && options_.chip < Chip::kM4, 19, op.where,
               "a concat of several slices with a last-axis offset is wrong before M4");
    }
  }

  void CheckProduct(const Op& op, const Value& data, const Value& factor) {
    if (!factor.literal) return;
    const bool uniform = IsUniform(*factor.literal);
    RejectIf(
        program_.Source(data).starts_with("reduce_") && uniform && factor.literal->numbers[0] == 0,
        19, op.where, "a reduction multiplied by 0 does not compile");
    const int64_t width = ElementCount(factor.type.shape);
    RejectIf(options_.chip <= Chip::kM2 && !uniform && width >= 1024 &&
                 factor.type.shape == Shape{1, width, 1, 1} && program_.Source(data) == "reshape" &&
                 IsReadBy(program_.values[op.results[0]], "reshape"),
             19, op.where, "a [1, D, 1, 1] gain between reshapes does not compile before M3");
  }

  Port CheckPort(const Value& value) {
    RejectIf(value.type.element != "fp16" || value.type.rank() == 0, 15, value.where,
             "port '" + value.name + "' must be an fp16 tensor");
    return {value.name, value.type.shape};
  }

  void CheckPorts() {
    for (int id : program_.inputs) {
      const Value& value = program_.values[id];
      report_.inputs.push_back(CheckPort(value));
      RejectIf(value.readers.empty(), 16, value.where, "input '" + value.name + "' is never read");
    }
    std::set<int> returned;
    for (int id : program_.outputs) {
      const Value& value = program_.values[id];
      report_.outputs.push_back(CheckPort(value));
      RejectIf(value.producer < 0, 16, value.where, "output '" + value.name + "' is an input");
      RejectIf(!returned.insert(id).second, 16, value.where,
               "'" + value.name + "' is returned twice");
    }
    RejectIf(returned.empty(), 16, {}, "the program has no output");
    CheckTotal(program_.inputs.size() + program_.outputs.size(), kMaxPorts, "ports");
  }

  void CheckWeights() {
    BlobReader reader(program_, options_);
    bool read = !options_.structure_only;
    std::set<std::pair<std::string, uint64_t>> counted;
    for (const Value& value : program_.values) {
      if (!value.literal || !value.literal->blob) continue;
      const BlobReference& blob = *value.literal->blob;
      report_.weight_files.insert(blob.file);
      if (counted.emplace(blob.file, blob.offset).second)
        report_.weight_bytes += value.type.bytes();
      try {
        if (read) reader.Locate(value);
      } catch (const MilError& error) {
        report_.errors.push_back({error.rule(), error.what()});
        read = false;  // A damaged file would be reported again for every tensor.
      }
      if (options_.structure_only && !options_.lenient && value.name.empty()) {
        RejectIf(blob.offset % 64 != 0, 17, value.where, "the offset is not aligned to 64 bytes");
      }
    }
    CheckTotal(report_.weight_bytes, kMaxWeightBytes, "weight bytes");
    CheckTotal(report_.weight_files.size(), kMaxWeightFiles, "weight files");
  }

  const Program& program_;
  const Options& options_;
  Report report_;
  std::set<std::string> warned_;
  bool well_formed_ = true;
};

}  // namespace

bool IsOffsetSlice(const Program& program, int value) {
  const Value& result = program.values[value];
  if (result.producer < 0) return false;
  const Op& op = program.ops[result.producer];
  if (op.kind == "slice_by_size") return program.Ints(op, "begin").back() != 0;
  const int64_t rank = result.type.rank();
  return op.kind == "split" && AxisOf(program, op, rank) == rank - 1 && value != op.results[0];
}

Report CheckProgram(const Program& program, const Options& options) {
  return Checker(program, options).Run();
}

Report Check(const std::filesystem::path& path, const Options& options) {
  try {
    return CheckProgram(Parse(path), options);
  } catch (const MilError& error) {
    return {.errors = {{error.rule(), error.what()}}};
  }
}

std::string Report::ErrorText() const {
  std::string text;
  for (const Diagnostic& error : errors) {
    text += error.message + " (rule " + std::to_string(error.rule) + ")\n";
  }
  return text;
}

}  // namespace sim
