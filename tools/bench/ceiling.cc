#include "tools/bench/ceiling.h"

#include <algorithm>

#include "tools/bench/machine.h"

namespace anelm_bench {
namespace {

double LayerWeights(const Shape& s) {
  return s.layers * s.hidden * (2 * (s.heads + s.kv_heads) * s.head_dim + 3 * s.ffn);
}

double HeadWeights(const Shape& s) { return s.vocabulary * s.hidden; }

}  // namespace

std::optional<Ceiling> Ceiling::Measure(const anelm::DaemonStatus& daemon,
                                        const anelm::ModelInfo& model) {
  const std::optional<Shape> shape = ReadShape(model.path);
  if (!shape || !model.residency || model.residency->backend != "cpu") return std::nullopt;
  const double bytes_per_weight =
      static_cast<double>(model.residency->memory_bytes) / static_cast<double>(model.parameters);
  const Operands operands = bytes_per_weight > 1.75 ? Operands::kFloat
                            : bytes_per_weight > 1  ? Operands::kInt8
                                                    : Operands::kNarrow;
  Ceiling ceiling;
  ceiling.shape_ = *shape;
  // An embedding that is not also the head is only looked up.
  ceiling.weight_bytes_ = bytes_per_weight * (LayerWeights(*shape) + HeadWeights(*shape));
  // As large as the weights, so that caches help it as much as them; by 1 GB they help neither.
  const auto buffer = static_cast<int64_t>(std::min(ceiling.weight_bytes_, 1e9));
  ceiling.limits_ = {MeasureReading(buffer, daemon.threads),
                     MeasureArithmetic(daemon.cpu_kernels, operands, daemon.threads),
                     MeasureArithmetic(daemon.cpu_kernels, Operands::kFloat, daemon.threads)};
  if (ceiling.limits_.float_multiply_adds == 0) return std::nullopt;
  return ceiling;
}

double Ceiling::Seconds(const Workload& workload) const {
  double seconds = PassSeconds(workload.streams, workload.depth, workload.prompt);
  for (int i = 0; i + 1 < workload.generate; ++i) {
    seconds += PassSeconds(workload.streams, workload.depth + workload.prompt + i, 1);
  }
  return seconds;
}

// Each stream adds `rows` positions to `depth`, and needs the logits of the last.
double Ceiling::PassSeconds(double streams, double depth, double rows) const {
  constexpr double kKeyAndValue = 2;
  constexpr double kBytesInHalf = 2;
  const double per_head = kKeyAndValue * shape_.layers * shape_.head_dim;
  const double bytes = weight_bytes_ + streams * depth * shape_.kv_heads * per_head * kBytesInHalf;
  const double products = streams * (rows * LayerWeights(shape_) + HeadWeights(shape_));
  const double attention = streams * rows * (depth + (rows + 1) / 2) * shape_.heads * per_head;
  return std::max(bytes / limits_.bytes, products / limits_.weight_multiply_adds +
                                             attention / limits_.float_multiply_adds);
}

}  // namespace anelm_bench
