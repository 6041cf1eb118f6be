#pragma once

#include <cstdint>

#include "daemon/model/spec.h"
#include "daemon/model/weights.h"

// Made-up weights for the self-test. They are the same on every machine, and take no memory.
namespace anelmd {

// Bell-shaped values.
Tensor RandomTensor(int rows, int columns, uint64_t seed, float deviation, float mean = 0.0F);

struct RandomModel {
  ModelSpec spec;
  ModelWeights weights;
};

// Two layers in the manner of Qwen3, with under a million weights.
RandomModel MakeRandomModel();

}  // namespace anelmd
