#pragma once

#include <optional>
#include <vector>

#include "daemon/backend/ane/compiler/blob.h"
#include "daemon/backend/ane/compiler/plan.h"

// Where a program's constants lie in its blob. No shape or form changes that.
namespace anelmd::ane {

// ((x * input_scale * column_scales) @ weight^T) * row_scales + bias
struct Projection {
  float input_scale = 1;
  std::optional<BlobRef> column_scales;
  BlobRef weight;
  std::optional<BlobRef> codebook;  // int8's scales, or the table of 4-bit indices
  std::optional<BlobRef> row_scales;
  std::optional<BlobRef> bias;
};

// x / (sqrt(sum(x^2) + floor^2) * shrink) * gain, which is RMSNorm. `shrink` is a power of two
// near 1 / sqrt(width): without it, one huge channel would leave the others subnormal.
struct Norm {
  BlobRef gain;
  float floor = 0;
  float shrink = 1;
};

// A key bias and the same turned by a right angle, each [1, kv_heads, head_dim].
struct KeyBias {
  BlobRef plain;
  BlobRef turned;
};

// The feed-forward is cut where it is wider than the chip allows, and the parts add up.
struct FeedForwardPart {
  Projection gate, up, down;
};

struct LayerConstants {
  Norm attention_norm;
  Projection query, key, value, attention_output;
  std::optional<KeyBias> key_bias;
  std::optional<Norm> query_norm, key_norm;
  Norm ffn_norm;
  std::vector<FeedForwardPart> feed_forward;
};

// The layers of one program.
struct DecoderConstants {
  DecoderConstants(const ModelPlan& plan, int first_layer, int count);

  int first_layer;
  Blob blob;
  BlobRef quarter_turn;    // [head_dim, head_dim]: takes halves (a, b) to (-b, a)
  BlobRef head_expansion;  // [heads, kv_heads]: 1 where a query head uses a key head
  std::vector<LayerConstants> layers;
};

// The logits of one program, for `count` tokens.
struct HeadConstants {
  HeadConstants(const ModelPlan& plan, int first_token, int count);

  int first_token;
  Blob blob;
  std::vector<Projection> tiles;
};

}  // namespace anelmd::ane
