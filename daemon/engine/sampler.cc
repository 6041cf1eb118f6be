#include "daemon/engine/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace anelmd {
namespace {

// A token this far below the likeliest, in nats, is not worth an exp(): a whole vocabulary of
// them has a chance of under 1e-7.
constexpr float kNegligible = 29.0F;

// SplitMix64's output function.
uint64_t Mix(uint64_t x) {
  x += 0x9E3779B97F4A7C15U;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9U;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EBU;
  return x ^ (x >> 31);
}

template <typename Iterator>
double TotalWeight(Iterator first, Iterator last) {
  double total = 0;
  for (; first != last; ++first) total += first->weight;
  return total;
}

}  // namespace

Sampler::Sampler(SamplingSettings settings, std::span<const TokenId> prompt, int replied)
    : settings_(std::move(settings)) {
  for (const TokenId token : prompt.last(replied)) ++seen_[token];
  if (settings_.repetition_penalty == 1.0F) return;
  for (const TokenId token : prompt) seen_.emplace(token, 0);
}

absl::StatusOr<TokenId> Sampler::Choose(std::span<const float> logits, int position,
                                        TokenMask mask) {
  logits_.assign(logits.begin(), logits.end());
  ApplyMask(mask, logits_);
  Adjust();
  TokenId token = Likeliest(logits_);
  if (!std::isfinite(logits_[token])) {
    return Error(Reason::kInvalidRequest, "logit_bias forbids every token{}; allow at least one",
                 mask.empty() ? "" : " that may come next");
  }
  if (settings_.temperature > 0.0F) {
    GatherCandidates(logits_[token]);
    if (settings_.top_p < 1.0F) KeepNucleus();
    std::erase_if(candidates_, [this](Candidate c) { return c.weight < settings_.min_p; });
    token = Draw(position);
  }
  ++seen_[token];
  return token;
}

void Sampler::Adjust() {
  for (const auto& [token, bias] : settings_.logit_bias) {
    if (token < std::ssize(logits_)) logits_[token] += bias;
  }
  for (const auto& [token, count] : seen_) {
    if (token >= std::ssize(logits_)) continue;
    float& logit = logits_[token];
    logit = logit > 0 ? logit / settings_.repetition_penalty : logit * settings_.repetition_penalty;
    if (count > 0) {
      logit -= settings_.presence_penalty + settings_.frequency_penalty * static_cast<float>(count);
    }
  }
}

// Applies top-k and the temperature. The likeliest token gets a weight of 1.
void Sampler::GatherCandidates(float top_logit) {
  const size_t k = settings_.top_k > 0 ? settings_.top_k : logits_.size();
  float floor = top_logit - kNegligible * settings_.temperature;
  const auto keep_best = [&] {
    ranked_ = candidates_;
    std::nth_element(ranked_.begin(), ranked_.begin() + (k - 1), ranked_.end());
    const Candidate last = ranked_[k - 1];
    std::erase_if(candidates_, [last](Candidate c) { return last < c; });
    floor = last.weight;
  };
  candidates_.clear();
  for (TokenId token = 0; token < std::ssize(logits_); ++token) {
    if (logits_[token] < floor) continue;
    candidates_.push_back({logits_[token], token});
    if (candidates_.size() == 4 * k) keep_best();
  }
  if (candidates_.size() > k) keep_best();
  for (Candidate& candidate : candidates_) {
    candidate.weight = std::exp((candidate.weight - top_logit) / settings_.temperature);
  }
}

// Finds the last token of the nucleus by halving, with no sort.
void Sampler::KeepNucleus() {
  const double total = TotalWeight(candidates_.begin(), candidates_.end());
  double wanted = total * settings_.top_p;
  // Tokens lighter than this cannot together reach the mass that is to be dropped.
  const double light = (total - wanted) / static_cast<double>(candidates_.size());
  std::erase_if(candidates_, [light](Candidate c) { return c.weight < light && c.weight < 1; });

  ranked_ = candidates_;
  auto first = ranked_.begin();
  auto last = ranked_.end();
  while (last - first > 1) {
    const auto middle = first + (last - first) / 2;
    std::nth_element(first, middle, last);
    const double upper = TotalWeight(first, middle);
    if (upper >= wanted) {
      last = middle;
    } else {
      wanted -= upper;
      first = middle;
    }
  }
  std::erase_if(candidates_, [edge = *first](Candidate c) { return edge < c; });
}

// A race, in which each token finishes after an exponential time of its own, over its weight. Each
// wins with its probability, and like distributions, such as a draft model's, have like winners.
TokenId Sampler::Draw(int position) const {
  const uint64_t race = Mix(Mix(settings_.seed) + position);
  double best = std::numeric_limits<double>::infinity();
  TokenId winner = candidates_.front().token;
  for (const Candidate& candidate : candidates_) {
    const double uniform = static_cast<double>(Mix(race + candidate.token) >> 11) * 0x1p-53;
    // The time is never less than that, which spares nearly all the logarithms.
    if (uniform >= best * candidate.weight) continue;
    const double time = -std::log1p(-uniform) / candidate.weight;
    if (time >= best) continue;
    best = time;
    winner = candidate.token;
  }
  return winner;
}

}  // namespace anelmd
