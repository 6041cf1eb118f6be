#pragma once

#include <optional>

#include "anelm/admin.h"
#include "tools/bench/shape.h"
#include "tools/bench/workload.h"

namespace anelm_bench {

// Rates a second, as measured.
struct Limits {
  double bytes = 0;
  double weight_multiply_adds = 0;  // in the type of the model's weights
  double float_multiply_adds = 0;   // for attention
};

// The least time that this machine needs for a model's work: for each pass over the weights, the
// longer of reading and of arithmetic, as if the other were free.
class Ceiling {
 public:
  // Measures the machine. Nothing unless the model is loaded on the CPU, and we know its shape and
  // the daemon's kernels.
  static std::optional<Ceiling> Measure(const anelm::DaemonStatus& daemon,
                                        const anelm::ModelInfo& model);

  [[nodiscard]] const Limits& limits() const { return limits_; }
  [[nodiscard]] double Seconds(const Workload& workload) const;

 private:
  [[nodiscard]] double PassSeconds(double streams, double depth, double rows) const;

  Shape shape_;
  Limits limits_;
  double weight_bytes_ = 0;  // that a pass reads
};

}  // namespace anelm_bench
