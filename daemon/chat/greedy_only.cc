#include "daemon/chat/greedy_only.h"

namespace anelmd {

absl::Status NeedsLogits(const ModelSummary& model, std::string_view feature) {
  return Error(Reason::kCapabilityMissing,
               "{} was converted to give only its likeliest token (argmax_in_model), which rules "
               "out {}; do without that, or use a bundle that gives logits",
               model.location.name, feature);
}

absl::Status CheckSuitsGreedyOnly(const ModelSummary& model, const GenerateRequest& request,
                                  const SamplingSettings& sampling, bool guided) {
  if (!IsGreedyOnly(model)) return absl::OkStatus();
  if (sampling.temperature > 0 && sampling.top_k != 1) {
    return NeedsLogits(model, "a temperature above 0");
  }
  if (sampling.repetition_penalty != 1 || sampling.presence_penalty != 0 ||
      sampling.frequency_penalty != 0) {
    return NeedsLogits(model, "penalties");
  }
  if (!sampling.logit_bias.empty()) return NeedsLogits(model, "logit_bias");
  if (request.ignore_end_tokens) return NeedsLogits(model, "ignore_end_tokens");
  if (request.logprobs) return NeedsLogits(model, "log-probabilities");
  if (guided) return NeedsLogits(model, "constraints, tools and reasoning budgets");
  return absl::OkStatus();
}

}  // namespace anelmd
