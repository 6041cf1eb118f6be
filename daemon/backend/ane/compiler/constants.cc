#include "daemon/backend/ane/compiler/constants.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "daemon/backend/ane/compiler/conventions.h"
#include "daemon/backend/ane/compiler/fp16.h"
#include "daemon/base/units.h"

namespace anelmd::ane {
namespace {

// An int8 matmul can turn a larger activation into infinity.
constexpr float kInt8ActivationLimit = 4094;

std::vector<float> Scaled(std::span<const float> values, float factor) {
  std::vector<float> scaled(values.begin(), values.end());
  for (float& value : scaled) value *= factor;
  return scaled;
}

// A power of two that keeps whatever a norm can yield within int8's limit.
float Int8ScaleAfter(std::span<const float> gain) {
  float bound = 0;
  for (const float value : gain) bound = std::max(bound, std::abs(value));
  bound *= std::sqrt(static_cast<float>(gain.size()));
  float scale = 1;
  while (bound * scale > kInt8ActivationLimit) scale /= 2;
  return scale;
}

Block Whole(const LinearPlan& linear) {
  return {0, linear.matrix->rows(), 0, linear.matrix->columns()};
}

// `int8_input_scale` shrinks the activations of an int8 matrix, whose scales then make up for it.
Projection AddProjection(Blob& blob, const LinearPlan& linear, Block block, float int8_input_scale,
                         bool with_bias = true) {
  const Matrix& matrix = *linear.matrix;
  const float output_scale = matrix.output_scale();
  const auto rows_of = [&](std::span<const float> values) {
    return values.subspan(block.first_row, block.rows);
  };
  Projection projection{.weight = blob.Add(linear.matrix, block)};
  if (matrix.format() == WeightFormat::kInt8) {
    projection.input_scale = int8_input_scale;
    projection.codebook = blob.Add(
        {block.rows}, Scaled(rows_of(matrix.row_scales()), output_scale / int8_input_scale));
  } else if (matrix.format() == WeightFormat::kInt4) {
    projection.codebook = blob.Add({1, 1, 16, 1}, matrix.table());
    projection.row_scales = blob.Add({1, block.rows}, rows_of(matrix.row_scales()));
    projection.column_scales = blob.Add(
        {1, block.columns},
        Scaled(matrix.column_scales().subspan(block.first_column, block.columns), output_scale));
  }
  if (with_bias && !linear.bias.empty()) {
    projection.bias = blob.Add({1, block.rows}, Scaled(rows_of(linear.bias), output_scale));
  }
  return projection;
}

// For an input that is `input_scale` times the model's.
Norm AddNorm(Blob& blob, std::span<const float> gain, float epsilon, float input_scale) {
  const int width = static_cast<int>(gain.size());
  const float root = std::sqrt(static_cast<float>(width));
  const float shrink = 1.0F / static_cast<float>(std::bit_floor(static_cast<unsigned>(root)));
  // A row of zeros must not be divided by a subnormal, which may count as zero.
  const float floor = std::max(root * std::sqrt(epsilon) * input_scale, kMinNormalHalf / shrink);
  return {blob.Add({1, width}, Scaled(gain, root * shrink)), floor, shrink};
}

KeyBias AddKeyBias(Blob& blob, const ModelSpec& spec, std::span<const float> bias) {
  const size_t half = spec.head_dim / 2;
  std::vector<float> turned(bias.size());
  for (size_t i = 0; i < bias.size(); ++i) {
    turned[i] = i % spec.head_dim < half ? -bias[i + half] : bias[i - half];
  }
  const std::vector<int> dims = {1, spec.kv_heads, spec.head_dim};
  return {blob.Add(dims, bias), blob.Add(dims, turned)};
}

std::vector<FeedForwardPart> AddFeedForward(Blob& blob, const ModelPlan& plan,
                                            const LayerPlan& layer) {
  const int hidden = plan.spec.hidden_size;
  const int ffn = plan.spec.ffn_size;
  const int part_width = RoundUp(CeilDiv(ffn, CeilDiv(ffn, MaxExtent(plan.chip))), 32);
  const float normed_scale = Int8ScaleAfter(layer.ffn_norm);
  std::vector<FeedForwardPart> parts;
  for (int first = 0; first < ffn; first += part_width) {
    const int width = std::min(part_width, ffn - first);
    parts.push_back({AddProjection(blob, layer.gate, {first, width, 0, hidden}, normed_scale),
                     AddProjection(blob, layer.up, {first, width, 0, hidden}, normed_scale),
                     AddProjection(blob, layer.down, {0, hidden, first, width}, plan.residual_scale,
                                   /*with_bias=*/first == 0)});
  }
  return parts;
}

LayerConstants AddLayer(Blob& blob, const ModelPlan& plan, const LayerPlan& layer) {
  const ModelSpec& spec = plan.spec;
  const float normed_scale = Int8ScaleAfter(layer.attention_norm);
  const bool offset_keys = OffsetsKeys(spec);
  LayerConstants constants{
      .attention_norm = AddNorm(blob, layer.attention_norm, spec.norm_epsilon, plan.residual_scale),
      .query = AddProjection(blob, layer.query, Whole(layer.query), normed_scale),
      .key = AddProjection(blob, layer.key, Whole(layer.key), normed_scale, !offset_keys),
      .value = AddProjection(blob, layer.value, Whole(layer.value), normed_scale),
      .attention_output = AddProjection(blob, layer.attention_output, Whole(layer.attention_output),
                                        plan.residual_scale),
      .ffn_norm = AddNorm(blob, layer.ffn_norm, spec.norm_epsilon, plan.residual_scale),
      .feed_forward = AddFeedForward(blob, plan, layer)};
  if (offset_keys) constants.key_bias = AddKeyBias(blob, spec, layer.key.bias);
  if (spec.qk_norm) {
    constants.query_norm = AddNorm(blob, layer.query_norm, spec.norm_epsilon, 1);
    constants.key_norm = AddNorm(blob, layer.key_norm, spec.norm_epsilon, 1);
  }
  return constants;
}

}  // namespace

DecoderConstants::DecoderConstants(const ModelPlan& plan, int first_layer, int count)
    : first_layer(first_layer) {
  const ModelSpec& spec = plan.spec;
  const size_t width = spec.head_dim;
  std::vector<float> turn(width * width);
  for (size_t i = 0; i < width / 2; ++i) {
    turn[i * width + i + width / 2] = -1;
    turn[(i + width / 2) * width + i] = 1;
  }
  quarter_turn = blob.Add({spec.head_dim, spec.head_dim}, turn);

  std::vector<float> expansion(static_cast<size_t>(spec.heads) * spec.kv_heads);
  for (int head = 0; head < spec.heads; ++head) {
    expansion[head * spec.kv_heads + head / (spec.heads / spec.kv_heads)] = 1;
  }
  head_expansion = blob.Add({spec.heads, spec.kv_heads}, expansion);

  for (int i = 0; i < count; ++i) {
    layers.push_back(AddLayer(blob, plan, plan.layers[first_layer + i]));
  }
}

HeadConstants::HeadConstants(const ModelPlan& plan, int first_token, int count)
    : first_token(first_token) {
  const int tile = MaxExtent(plan.chip);
  for (int done = 0; done < count; done += tile) {
    const Block block{first_token + done, std::min(tile, count - done), 0, plan.spec.hidden_size};
    tiles.push_back(AddProjection(blob, plan.head, block, Int8ScaleAfter(plan.final_norm)));
  }
}

}  // namespace anelmd::ane
