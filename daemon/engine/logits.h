#pragma once

#include <cstdint>
#include <span>
#include <vector>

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

struct TokenLogprob {
  TokenId token = 0;
  float logprob = 0.0F;
};

// One place in a reply.
struct Logprobs {
  TokenLogprob chosen;
  std::vector<TokenLogprob> top;  // best first
};

Logprobs LogprobsOf(std::span<const float> logits, TokenId chosen, int alternatives);

// Bit `token % 32` of word `token / 32` allows a token, and those past its end are forbidden. An
// empty mask allows every token.
using TokenMask = std::span<const uint32_t>;

// Sets the logits of the tokens that it forbids to minus infinity.
void ApplyMask(TokenMask mask, std::span<float> logits);

}  // namespace anelmd
