// Checks and evaluates MIL programs as a strict Neural Engine would. The numbered rules are listed
// in docs/simulator.md. Shares no code with the daemon, so that the two can check each other.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "tests/sim/mil/half.h"

namespace sim {

enum class Chip { kM1 = 1, kM2, kM3, kM4 };

using Shape = std::vector<int64_t>;
int64_t ElementCount(const Shape& shape);

struct Diagnostic {
  int rule = 0;
  std::string message;  // Starts with "file:line:column: " where a place is known.
};

class MilError : public std::runtime_error {
 public:
  MilError(int rule, const std::string& message) : std::runtime_error(message), rule_(rule) {}
  [[nodiscard]] int rule() const { return rule_; }

 private:
  int rule_;
};

struct Port {
  std::string name;
  Shape shape;
};

struct Options {
  Chip chip = Chip::kM1;
  bool structure_only = false;  // Check() opens no weight file.
  bool lenient = false;         // Accepts blob records that are not aligned.
  bool four_lane_rounding = false;
  bool pessimistic_l2_norm = false;
  bool exact_activations = false;  // Leaves out the error of the activation tables.
  bool misread_weights = false;    // A fault: reads every blob from a wrong offset.
};

struct Report {
  std::vector<Diagnostic> errors;
  std::vector<Diagnostic> warnings;
  std::set<std::string> ops;
  std::set<std::pair<std::string, std::string>> parameters;  // (op, argument or attribute)
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::set<std::string> weight_files;  // Relative to the program's folder.
  int op_count = 0;                    // Without const and constexpr ops.
  int64_t weight_bytes = 0;            // As stored, each blob once.

  [[nodiscard]] bool ok() const { return errors.empty(); }
  // Every error, one to a line.
  [[nodiscard]] std::string ErrorText() const;
};

// Applies the static rules. `path` is a .mil file, or a folder that holds model.mil. A bad or
// missing program is reported, not thrown.
Report Check(const std::filesystem::path& path, const Options& options = {});

// An input or a result that held an infinity or a NaN.
struct NonFinite {
  std::string variable;
  std::string op;  // "input" for a port.
  int64_t count = 0;
};

using Tensors = std::map<std::string, std::vector<Half>>;

struct Evaluation {
  Tensors outputs;
  std::vector<NonFinite> non_finite;
};

// A checked program with its weights in memory. One thread at a time may use it.
class Executable {
 public:
  // Takes `path` as Check() does. Throws the first error as a MilError. Reads no file afterwards.
  explicit Executable(const std::filesystem::path& path, const Options& options = {});
  ~Executable();

  [[nodiscard]] const Report& report() const;

  // Throws std::invalid_argument if an input is missing or has the wrong size.
  Evaluation Evaluate(const Tensors& inputs);

  // Runs on dense buffers given in the report's port order. Outputs are written last, so they may
  // alias inputs. `overflow_row` is a fault: that row of each projection by a weight overflows.
  std::vector<NonFinite> Run(std::span<const Half* const> inputs, std::span<Half* const> outputs,
                             std::optional<int64_t> overflow_row = std::nullopt);

  // Whether `output = add(mul(input, a), b)` and nothing else reads the input (rule 12).
  [[nodiscard]] bool MayAlias(size_t input, size_t output) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sim
