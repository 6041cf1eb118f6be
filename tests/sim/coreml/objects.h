// What the seam's handles stand for. A caller's mistake is thrown as std::invalid_argument.
#pragma once

#include <atomic>
#include <filesystem>
#include <map>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "daemon/backend/coreml/seam.h"
#include "tests/sim/control/faults.h"
#include "tests/sim/coreml/arrays.h"
#include "tests/sim/coreml/function.h"

namespace sim::coreml {

// Counts a call against the armed faults, and throws if it is to fail.
Faults PassFaults(const std::string& stage, const std::string& label, bool first_execute = false);

// One function of a compiled model, not loaded. A null `function` is the default one.
Program FindFunction(const std::filesystem::path& compiled, const char* function);

// What the log and the faults call it: "<compiled>:<function>".
std::string LabelOf(const Program& program);

}  // namespace sim::coreml

struct AnelmMlState {
  void Access(const std::string& name, AnelmMlArrayVisitor visit, void* context);
  void Poison() const;

  std::string label;                       // Of the function that made it.
  std::map<std::string, sim::Type> types;  // By name.
  sim::coreml::NamedTensors buffers;
  sim::coreml::Lender lender;
  std::atomic<bool> busy = false;
};

struct AnelmMlModel {
 public:
  AnelmMlModel(sim::Program program, bool misread_weights);

  void Describe(AnelmMlFeatureVisitor visit, void* context);
  void InitializeState(AnelmMlState& state) const;
  void Predict(AnelmMlState* state, std::span<const AnelmMlArray> inputs, AnelmMlArrayVisitor visit,
               void* context);

  const std::string label;
  std::atomic<bool> busy = false;

 private:
  [[nodiscard]] std::vector<sim::Shape> ShapesOf(const sim::Value& value) const;
  [[nodiscard]] sim::coreml::NamedTensors ReadInputs(std::span<const AnelmMlArray> given) const;
  [[nodiscard]] std::vector<size_t> Shuffled(size_t count);

  sim::coreml::Function function_;
  std::map<std::string, sim::Type> states_;
  sim::coreml::Lender lender_;
  std::minstd_rand random_;
  bool has_run_ = false;
};
