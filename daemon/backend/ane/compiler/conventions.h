#pragma once

#include "daemon/backend/ane/compiler/program.h"
#include "daemon/model/spec.h"

// What the graph and the host that feeds it must agree on.
namespace anelmd::ane {

// Whether a layer's keys all lose the slowly turning part of their bias. Qwen2's biases reach the
// hundreds there, which leaves fp16 no digits for the scores. An offset shared by every key moves
// all of a query's scores alike, so softmax is unchanged.
inline bool OffsetsKeys(const ModelSpec& spec) { return spec.qkv_bias && !spec.qk_norm; }

// A mask caps each score, where adding to it would let a large enough score through. A finite
// matmul result is above -32768, so a capped score is thousands below it and gets no weight.
// The conservative form has only `maximum`, and so works on negated scores.
constexpr float MaskValue(Form form, bool visible) {
  const float cap = visible ? 65504.0F : -40000.0F;
  return form == Form::kLean ? cap : -cap;
}

}  // namespace anelmd::ane
