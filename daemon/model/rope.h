#pragma once

#include "daemon/base/status.h"
#include "daemon/model/json.h"
#include "daemon/model/spec.h"

namespace anelmd {

struct PositionEncoding {
  RopeSpec rope;
  int context_length = 0;
};

// Reads config.json's RoPE settings. Linear and YaRN scaling lengthen the context beyond
// `max_positions`, which is the config's max_position_embeddings. Private to this folder.
absl::StatusOr<PositionEncoding> ReadPositionEncoding(const Json& config, int head_dim,
                                                      int max_positions);

}  // namespace anelmd
