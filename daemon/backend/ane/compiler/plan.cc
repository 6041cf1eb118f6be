#include "daemon/backend/ane/compiler/plan.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "daemon/backend/ane/compiler/fp16.h"

namespace anelmd::ane {
namespace {

struct LinearKind {
  Linear LayerWeights::* source;
  LinearPlan LayerPlan::* plan;
  bool feeds_residual = false;
  // The value matrix is small, and four bits cost it much accuracy.
  WeightFormat narrowest = WeightFormat::kInt4;
};

constexpr std::array<LinearKind, 7> kLinearKinds = {{
    {&LayerWeights::query, &LayerPlan::query},
    {&LayerWeights::key, &LayerPlan::key},
    {&LayerWeights::value, &LayerPlan::value, false, WeightFormat::kInt8},
    {&LayerWeights::attention_output, &LayerPlan::attention_output, true},
    {&LayerWeights::gate, &LayerPlan::gate},
    {&LayerWeights::up, &LayerPlan::up},
    {&LayerWeights::down, &LayerPlan::down, true},
}};

// An error in the head goes straight into the logits.
constexpr WeightFormat kNarrowestHead = WeightFormat::kInt8;

// Enough for a residual of 260,000, and for 32,000 going into an int8 down projection.
constexpr float kSmallestResidualScale = 1.0F / 8;

// Flushing the subnormals of bell-shaped values of this size changes them by 0.3%.
constexpr float kSmallestScaledRms = 0x1p-9F;

absl::StatusOr<float> SampleRms(const Tensor& tensor) {
  const int samples = std::min(tensor.rows, 64);
  std::vector<float> row(tensor.columns);
  double squares = 0;
  for (int i = 0; i < samples; ++i) {
    RETURN_IF_ERROR(tensor.ReadRows(static_cast<int>(int64_t{i} * tensor.rows / samples), row));
    for (const float value : row) squares += double{value} * value;
  }
  return static_cast<float>(std::sqrt(squares / samples / tensor.columns));
}

// As much headroom as the smallest of the tensors that take the scale can afford.
absl::StatusOr<float> ChooseResidualScale(const ModelWeights& weights) {
  std::vector<const Tensor*> scaled = {&weights.embedding};
  for (const LayerWeights& layer : weights.layers) {
    scaled.insert(scaled.end(), {&layer.attention_output.weight, &layer.down.weight});
  }
  float scale = kSmallestResidualScale;
  for (const Tensor* tensor : scaled) {
    ASSIGN_OR_RETURN(const float rms, SampleRms(*tensor));
    while (scale < 1 && rms > 0 && rms * scale < kSmallestScaledRms) scale *= 2;
  }
  return scale;
}

absl::StatusOr<std::vector<float>> ReadVector(const std::optional<Tensor>& tensor) {
  std::vector<float> values;
  if (!tensor) return values;
  values.resize(tensor->columns);
  RETURN_IF_ERROR(tensor->ReadRows(0, values));
  // A norm's gain is stored up to twice as large.
  RETURN_IF_ERROR(CheckFitsFp16(tensor->name, 2 * LargestMagnitude(values)));
  return values;
}

}  // namespace

absl::StatusOr<ModelPlan> PlanModel(const ModelSpec& spec, const ModelWeights& weights, Chip chip,
                                    WeightFormat format, const ProgressCallback& progress,
                                    const Cancellation& cancellation) {
  const Linear head{weights.head.value_or(weights.embedding)};
  Progress done{.stage = Progress::Stage::kLoading, .total = head.weight.bytes()};
  for (const LayerWeights& layer : weights.layers) {
    for (const LinearKind& kind : kLinearKinds) done.total += (layer.*kind.source).weight.bytes();
  }
  ModelPlan plan{spec, chip};
  ASSIGN_OR_RETURN(plan.residual_scale, ChooseResidualScale(weights));
  const auto plan_linear = [&](const Linear& linear, WeightFormat narrowest,
                               bool feeds_residual) -> absl::StatusOr<LinearPlan> {
    const float output_scale = feeds_residual ? plan.residual_scale : 1;
    LinearPlan planned;
    ASSIGN_OR_RETURN(planned.matrix, Matrix::Fit(linear.weight, std::min(format, narrowest),
                                                 feeds_residual, output_scale, cancellation));
    ASSIGN_OR_RETURN(planned.bias, ReadVector(linear.bias));
    done.done += linear.weight.bytes();
    if (progress) progress(done);
    return planned;
  };

  for (const LayerWeights& source : weights.layers) {
    LayerPlan& layer = plan.layers.emplace_back();
    ASSIGN_OR_RETURN(layer.attention_norm, ReadVector(source.attention_norm));
    ASSIGN_OR_RETURN(layer.query_norm, ReadVector(source.query_norm));
    ASSIGN_OR_RETURN(layer.key_norm, ReadVector(source.key_norm));
    ASSIGN_OR_RETURN(layer.ffn_norm, ReadVector(source.ffn_norm));
    for (const LinearKind& kind : kLinearKinds) {
      ASSIGN_OR_RETURN(layer.*kind.plan,
                       plan_linear(source.*kind.source, kind.narrowest, kind.feeds_residual));
    }
  }
  ASSIGN_OR_RETURN(plan.final_norm, ReadVector(weights.final_norm));
  ASSIGN_OR_RETURN(plan.head, plan_linear(head, kNarrowestHead, false));
  return plan;
}

ModelPlan PlanWithoutWeights(const ModelSpec& spec, Chip chip, WeightFormat format) {
  const auto vector = [](int size, bool present = true) {
    return std::vector<float>(present ? size : 0, 1.0F);
  };
  const int hidden = spec.hidden_size;
  const int queries = spec.heads * spec.head_dim;
  const int keys = spec.kv_heads * spec.head_dim;
  struct Size {
    int rows, columns;
    bool bias;
  };
  const std::array<Size, kLinearKinds.size()> sizes = {{
      {queries, hidden, spec.qkv_bias},
      {keys, hidden, spec.qkv_bias},
      {keys, hidden, spec.qkv_bias},
      {hidden, queries, spec.attention_output_bias},
      {spec.ffn_size, hidden, spec.ffn_bias},
      {spec.ffn_size, hidden, spec.ffn_bias},
      {hidden, spec.ffn_size, spec.ffn_bias},
  }};
  const auto linear = [&](Size size, WeightFormat narrowest) {
    return LinearPlan{
        Matrix::Assume({.rows = size.rows, .columns = size.columns}, std::min(format, narrowest)),
        vector(size.rows, size.bias)};
  };

  LayerPlan layer{vector(hidden), vector(spec.head_dim, spec.qk_norm),
                  vector(spec.head_dim, spec.qk_norm), vector(hidden)};
  for (size_t i = 0; i < sizes.size(); ++i) {
    layer.*kLinearKinds[i].plan = linear(sizes[i], kLinearKinds[i].narrowest);
  }
  return {spec,
          chip,
          kSmallestResidualScale,
          std::vector<LayerPlan>(spec.layers, layer),
          vector(hidden),
          linear({spec.vocab_size, hidden, false}, kNarrowestHead)};
}

ModelWeights WithEffectiveMatrices(const ModelPlan& plan, ModelWeights weights) {
  for (size_t i = 0; i < plan.layers.size(); ++i) {
    for (const LinearKind& kind : kLinearKinds) {
      (weights.layers[i].*kind.source).weight = EffectiveTensor((plan.layers[i].*kind.plan).matrix);
    }
  }
  weights.head = EffectiveTensor(plan.head.matrix);
  return weights;
}

std::array<int64_t, 3> CountBytesByFormat(const ModelPlan& plan) {
  std::array<int64_t, 3> bytes = {};
  const auto count = [&](const Matrix& matrix) {
    bytes[static_cast<size_t>(matrix.format())] +=
        EncodedBytes(matrix.format(), int64_t{matrix.rows()} * matrix.columns());
  };
  for (const LayerPlan& layer : plan.layers) {
    for (const LinearKind& kind : kLinearKinds) count(*(layer.*kind.plan).matrix);
  }
  count(*plan.head.matrix);
  return bytes;
}

}  // namespace anelmd::ane
