#pragma once

#include <span>

#include "daemon/base/status.h"
#include "daemon/base/token.h"

namespace anelmd {

// BACKEND_FAILED if a logit is NaN or infinite.
absl::Status CheckFinite(std::span<const float> logits);

// The first of the largest. No logit may be NaN.
TokenId Likeliest(std::span<const float> logits);

struct TokenScore {
  TokenId token = 0;
  float logprob = 0.0F;
  TokenId top_token = 0;
  float top_logprob = 0.0F;
};

TokenScore ScoreToken(std::span<const float> logits, TokenId token);

}  // namespace anelmd
