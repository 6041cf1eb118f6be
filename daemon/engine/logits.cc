#include "daemon/engine/logits.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>

namespace anelmd {
namespace {

// An integer that orders as the float does. Compilers vectorise integer maxima, and not float ones.
int32_t Rank(float value) {
  const auto bits = std::bit_cast<int32_t>(value);
  return bits ^ ((bits >> 31) & INT32_MAX);
}

}  // namespace

absl::Status CheckFinite(std::span<const float> logits) {
  // Adding one to an exponent of all ones carries into the sign bit.
  uint32_t carries = 0;
  for (const float logit : logits) {
    carries |= (std::bit_cast<uint32_t>(logit) & 0x7F800000U) + 0x00800000U;
  }
  if (carries >> 31 == 0) return absl::OkStatus();
  return Error(Reason::kBackendFailed,
               "the model's arithmetic overflowed on this input; if that happens for any input, "
               "its weights are damaged, so get them again");
}

TokenId Likeliest(std::span<const float> logits) {
  constexpr size_t kRun = 256;
  int32_t best = INT32_MIN;
  std::span<const float> best_run;
  for (size_t first = 0; first < logits.size(); first += kRun) {
    const auto run = logits.subspan(first, std::min(kRun, logits.size() - first));
    int32_t top = INT32_MIN;
    for (const float logit : run) top = std::max(top, Rank(logit));
    if (top > best) {
      best = top;
      best_run = run;
    }
  }
  return static_cast<TokenId>(&*std::ranges::find(best_run, best, Rank) - logits.data());
}

TokenScore ScoreToken(std::span<const float> logits, TokenId token) {
  const TokenId top = Likeliest(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - logits[top]);
  const auto top_logprob = static_cast<float>(-std::log(sum));
  return {token, logits[token] - logits[top] + top_logprob, top, top_logprob};
}

Logprobs LogprobsOf(std::span<const float> logits, TokenId chosen, int alternatives) {
  const TokenScore score = ScoreToken(logits, chosen);
  Logprobs place{.chosen = {chosen, score.logprob}};
  std::vector<TokenLogprob>& top = place.top;
  for (TokenId token = 0; alternatives > 0 && token < std::ssize(logits); ++token) {
    const float logprob = logits[token] - logits[score.top_token] + score.top_logprob;
    if (std::ssize(top) == alternatives) {
      if (logprob <= top.back().logprob) continue;
      top.pop_back();
    }
    top.insert(std::ranges::upper_bound(top, logprob, std::greater(), &TokenLogprob::logprob),
               {token, logprob});
  }
  return place;
}

void ApplyMask(TokenMask mask, std::span<float> logits) {
  constexpr float kForbidden = -std::numeric_limits<float>::infinity();
  if (mask.empty()) return;
  for (size_t first = 0; first < logits.size(); first += 32) {
    const uint32_t word = first / 32 < mask.size() ? mask[first / 32] : 0;
    const auto run = logits.subspan(first, std::min<size_t>(32, logits.size() - first));
    if (word == 0) {
      std::ranges::fill(run, kForbidden);
      continue;
    }
    for (uint32_t forbidden = ~word; forbidden != 0; forbidden &= forbidden - 1) {
      const size_t bit = std::countr_zero(forbidden);
      if (bit < run.size()) run[bit] = kForbidden;
    }
  }
}

}  // namespace anelmd
