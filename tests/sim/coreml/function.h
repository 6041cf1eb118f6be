// Evaluates one function of a Core ML program.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/sim/coreml/ops.h"
#include "tests/sim/coreml/tensor.h"
#include "tests/sim/mil/blob.h"
#include "tests/sim/mil/matmul.h"
#include "tests/sim/mil/program.h"

namespace sim::coreml {

using NamedTensors = std::map<std::string, Tensor>;

// Every result is rounded to its declared type. One thread at a time may use it.
class Function {
 public:
  // Reads the weights, and no file afterwards. Throws MilError, also for an op that is not known.
  Function(Program program, bool misread_weights);

  [[nodiscard]] const Program& program() const { return program_; }

  // `inputs` and `states` must be just those declared. Gives the outputs in the program's order.
  // Throws MilError, which may leave the states partly written.
  std::vector<Tensor> Run(const NamedTensors& inputs, NamedTensors& states);

 private:
  struct Step {
    int op;
    const Operation* operation;  // Null for write_state.
    bool rounds;
    const PackedMatrix* weight;
    std::vector<int> last_uses;  // The values that no later step reads.
  };

  void AddStep(int index, BlobReader& blobs);
  const PackedMatrix* PackWeight(const Op& op, BlobReader& blobs);
  [[nodiscard]] bool MayOverwrite(size_t step) const;
  void RunStep(size_t index);
  void Forget();

  Program program_;
  std::vector<Step> steps_;
  std::map<int, PackedMatrix> weights_;  // By value.
  std::vector<Tensor> values_;           // Constants, and during a run whatever else is live.
};

}  // namespace sim::coreml
