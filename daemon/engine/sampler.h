#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/base/token.h"
#include "daemon/engine/logits.h"

namespace anelmd {

// sampling.proto gives each setting's meaning and range. The defaults here change nothing.
struct SamplingSettings {
  float temperature = 1.0F;
  int top_k = 0;
  float top_p = 1.0F;
  float min_p = 0.0F;
  float repetition_penalty = 1.0F;
  float presence_penalty = 0.0F;
  float frequency_penalty = 0.0F;
  std::map<TokenId, float> logit_bias;  // minus infinity forbids a token
  uint64_t seed = 0;
};

// Chooses one reply's tokens, in time linear in the vocabulary. The random draw is a pure function
// of the seed and the position. Not thread-safe.
class Sampler {
 public:
  // The last `replied` tokens of `prompt` are the reply so far, if another sampler began it.
  Sampler(SamplingSettings settings, std::span<const TokenId> prompt, int replied = 0);

  // Chooses the token at `position` from finite logits, and counts it as part of the reply.
  // INVALID_REQUEST if every token is forbidden.
  absl::StatusOr<TokenId> Choose(std::span<const float> logits, int position, TokenMask mask = {});

 private:
  struct Candidate {
    float weight;
    TokenId token;

    // Likelier first; a total order, so ties fall the same way everywhere.
    bool operator<(const Candidate& other) const {
      return weight != other.weight ? weight > other.weight : token < other.token;
    }
  };

  void Adjust();
  void GatherCandidates(float top_logit);
  void KeepNucleus();
  [[nodiscard]] TokenId Draw(int position) const;

  SamplingSettings settings_;
  // Each token seen, with how often the reply holds it.
  std::unordered_map<TokenId, int> seen_;
  std::vector<float> logits_;
  std::vector<Candidate> candidates_;  // by token
  std::vector<Candidate> ranked_;
};

}  // namespace anelmd
