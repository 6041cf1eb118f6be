#include "daemon/chat/sampling.h"

#include <limits>
#include <random>

namespace anelmd {
namespace {

constexpr float kLargest = 100.0F;

template <typename T>
absl::Status Take(std::string_view name, std::optional<T> value, T low, T high, T& setting) {
  if (!value) return absl::OkStatus();
  // Written so that NaN fails.
  if (!(*value >= low && *value <= high)) {
    return Error(Reason::kInvalidRequest, "{} is {}; give a value from {} to {}", name, *value, low,
                 high);
  }
  setting = *value;
  return absl::OkStatus();
}

}  // namespace

SamplingSettings DefaultSampling(const GenerationDefaults& defaults) {
  // Small models ramble under plain sampling. But where the authors chose a temperature, they
  // chose it without our nucleus.
  return {.temperature = defaults.temperature.value_or(0.7F),
          .top_k = defaults.top_k.value_or(0),
          .top_p = defaults.top_p.value_or(defaults.temperature ? 1.0F : 0.9F),
          .min_p = defaults.min_p.value_or(0.0F),
          .repetition_penalty = defaults.repetition_penalty.value_or(1.0F)};
}

absl::StatusOr<SamplingSettings> ResolveSampling(const SamplingRequest& request,
                                                 const ModelSummary& model) {
  SamplingSettings to = DefaultSampling(model.defaults);
  RETURN_IF_ERROR(Take("temperature", request.temperature, 0.0F, kLargest, to.temperature));
  RETURN_IF_ERROR(Take("top_k", request.top_k, 0, std::numeric_limits<int>::max(), to.top_k));
  RETURN_IF_ERROR(Take("top_p", request.top_p, 0.0F, 1.0F, to.top_p));
  RETURN_IF_ERROR(Take("min_p", request.min_p, 0.0F, 1.0F, to.min_p));
  RETURN_IF_ERROR(Take("repetition_penalty", request.repetition_penalty, 0.01F, kLargest,
                       to.repetition_penalty));
  RETURN_IF_ERROR(
      Take("presence_penalty", request.presence_penalty, -kLargest, kLargest, to.presence_penalty));
  RETURN_IF_ERROR(Take("frequency_penalty", request.frequency_penalty, -kLargest, kLargest,
                       to.frequency_penalty));
  for (const auto& [token, bias] : request.logit_bias) {
    if (token < 0 || token >= model.spec.vocab_size) {
      return Error(Reason::kInvalidRequest, "logit_bias names token {}; give ids from 0 to {}",
                   token, model.spec.vocab_size - 1);
    }
    float& setting = to.logit_bias[token];
    RETURN_IF_ERROR(Take<float>("a logit_bias", bias, -kLargest, kLargest, setting));
    if (setting == -kLargest) setting = -std::numeric_limits<float>::infinity();
  }
  // 32 bits, so that the seed survives a JSON reader's doubles.
  to.seed = request.seed ? *request.seed : std::random_device()();
  return to;
}

}  // namespace anelmd
