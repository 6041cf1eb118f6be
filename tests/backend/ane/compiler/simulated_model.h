#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/backend/ane/compiler/compiler.h"
#include "tests/sim/mil/mil.h"
#include "tests/support/files.h"

namespace anelmd::test {

sim::Options RulesOf(ane::Chip chip);

// One shape and the head on the simulator's evaluator, driven as host.h says.
class SimulatedModel {
 public:
  struct RowResult {
    std::vector<float> logits;
    bool kv_is_sound = true;
    bool state_is_sound = true;
  };

  SimulatedModel(ane::Compiler compiler, ane::Form form, ane::Shape shape,
                 const sim::Options& options);

  // Writes every row's keys and values to the arena, sound or not. `overflow_row` makes that row
  // of every projection infinite.
  std::vector<RowResult> Step(std::span<const ane::StepRow> rows,
                              std::optional<int64_t> overflow_row = std::nullopt);

  // Every position's logits for a new session, `chunk` rows to a step, in slots from 0 on.
  std::vector<float> Feed(std::span<const TokenId> tokens, int chunk);

  // Each layer's keys and values, by port name.
  sim::Tensors& arena() { return arena_; }

  // What the simulator has reported so far.
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }
  [[nodiscard]] const std::vector<std::string>& non_finite() const { return non_finite_; }

 private:
  struct Loaded {
    ane::Program program;
    std::unique_ptr<sim::Executable> executable;
  };

  std::vector<Loaded> Load(std::vector<ane::Program> programs, const sim::Options& options);
  sim::Tensors Run(const Loaded& loaded, const sim::Tensors& inputs,
                   std::optional<int64_t> overflow_row);
  void Store(const ane::Port& port, const std::vector<uint16_t>& values,
             std::span<const ane::StepRow> rows, std::span<RowResult> results);
  void RunHead(std::span<const uint16_t> hidden, std::span<RowResult> results);

  ane::Compiler compiler_;
  ane::Form form_;
  ane::Shape shape_;
  TempDir root_;
  std::vector<std::string> warnings_;
  std::vector<std::string> non_finite_;
  std::vector<Loaded> decoder_;
  std::vector<Loaded> head_;
  sim::Tensors arena_;
};

}  // namespace anelmd::test
