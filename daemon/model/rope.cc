#include "daemon/model/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "daemon/model/config_fields.h"

// A frequency's error is multiplied by the position, so each step here rounds where PyTorch
// does: tensors are float32, scalars are doubles until they meet one, and a scalar divided by a
// tensor is a reciprocal and then a product.
namespace anelmd {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr std::string_view kTrainedKey = "original_max_position_embeddings";

struct RopeSettings {
  Json parameters;
  double theta = 10000;
  int head_dim = 0;
  int max_positions = 0;
  int trained_positions = 0;  // before the context was stretched
};

float PositionsPerRadian(const RopeSettings& settings, int pair) {
  const float exponent = static_cast<float>(2 * pair) / static_cast<float>(settings.head_dim);
  const auto base = static_cast<float>(settings.theta);
  return static_cast<float>(std::pow(double{base}, double{exponent}));
}

int StretchedContext(const RopeSettings& settings, double factor) {
  return static_cast<int>(std::clamp<double>(settings.trained_positions * factor,
                                             settings.max_positions, kMaxContextLength));
}

PositionEncoding Unscaled(const RopeSettings& settings) {
  PositionEncoding encoding{.context_length = settings.max_positions};
  for (int pair = 0; pair < settings.head_dim / 2; ++pair) {
    encoding.rope.inverse_frequencies.push_back(1 / PositionsPerRadian(settings, pair));
  }
  return encoding;
}

absl::StatusOr<PositionEncoding> LinearScaled(const RopeSettings& settings) {
  ASSIGN_OR_RETURN(const double factor, PositiveField(settings.parameters, "factor", {}));
  PositionEncoding encoding = Unscaled(settings);
  for (float& frequency : encoding.rope.inverse_frequencies) {
    frequency /= static_cast<float>(factor);
  }
  encoding.context_length = StretchedContext(settings, factor);
  return encoding;
}

absl::StatusOr<PositionEncoding> Llama3Scaled(const RopeSettings& settings) {
  const Json& parameters = settings.parameters;
  ASSIGN_OR_RETURN(const float factor, PositiveField(parameters, "factor", {}));
  ASSIGN_OR_RETURN(const double low, PositiveField(parameters, "low_freq_factor", {}));
  ASSIGN_OR_RETURN(const double high, PositiveField(parameters, "high_freq_factor", {}));
  const double trained = settings.trained_positions;
  PositionEncoding encoding = Unscaled(settings);
  for (float& frequency : encoding.rope.inverse_frequencies) {
    const float wavelength = 1 / frequency * static_cast<float>(kTurn);
    if (wavelength > static_cast<float>(trained / low)) {
      frequency /= factor;
    } else if (wavelength >= static_cast<float>(trained / high)) {
      const float turns = 1 / wavelength * static_cast<float>(trained);
      const float kept = (turns - static_cast<float>(low)) / static_cast<float>(high - low);
      frequency = (1 - kept) * frequency / factor + kept * frequency;
    }
  }
  return encoding;
}

absl::StatusOr<double> YarnAttentionFactor(const Json& parameters, double factor) {
  const auto magnitude = [factor](double weight) {
    return factor <= 1 ? 1 : 0.1 * weight * std::log(factor) + 1;
  };
  double implied = magnitude(1);
  if (parameters["mscale"].truthy() && parameters["mscale_all_dim"].truthy()) {
    ASSIGN_OR_RETURN(const double above, PositiveField(parameters, "mscale", {}));
    ASSIGN_OR_RETURN(const double below, PositiveField(parameters, "mscale_all_dim", {}));
    implied = magnitude(above) / magnitude(below);
  }
  return PositiveField(parameters, "attention_factor", implied);
}

// The (fractional) pair that turns over the trained context as often as `key` says.
absl::StatusOr<double> YarnBoundary(const RopeSettings& settings, std::string_view key,
                                    double turns) {
  if (settings.parameters[key].truthy()) {
    ASSIGN_OR_RETURN(turns, PositiveField(settings.parameters, key, {}));
  }
  return settings.head_dim * std::log(settings.trained_positions / (turns * kTurn)) /
         (2 * std::log(settings.theta));
}

absl::StatusOr<PositionEncoding> YarnScaled(const RopeSettings& settings) {
  const Json& parameters = settings.parameters;
  const double implied = static_cast<double>(settings.max_positions) / settings.trained_positions;
  ASSIGN_OR_RETURN(const double factor, PositiveField(parameters, "factor", implied));
  ASSIGN_OR_RETURN(double first, YarnBoundary(settings, "beta_fast", 32));
  ASSIGN_OR_RETURN(double last, YarnBoundary(settings, "beta_slow", 1));
  if (!parameters["truncate"].present() || parameters["truncate"].truthy()) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, settings.head_dim - 1.0);
  if (first == last) last += 0.001;

  PositionEncoding encoding{.context_length = StretchedContext(settings, factor)};
  ASSIGN_OR_RETURN(encoding.rope.attention_factor, YarnAttentionFactor(parameters, factor));
  for (int pair = 0; pair < settings.head_dim / 2; ++pair) {
    const float ramp =
        (static_cast<float>(pair) - static_cast<float>(first)) / static_cast<float>(last - first);
    const float kept = 1 - std::clamp(ramp, 0.0F, 1.0F);
    const float period = PositionsPerRadian(settings, pair);
    const float slowed = 1 / (static_cast<float>(factor) * period);
    encoding.rope.inverse_frequencies.push_back(slowed * (1 - kept) + 1 / period * kept);
  }
  return encoding;
}

absl::StatusOr<PositionEncoding> Encode(const RopeSettings& settings) {
  const Json kind =
      settings.parameters[settings.parameters["rope_type"].present() ? "rope_type" : "type"];
  if (!kind.has_value() || kind.AsString() == "default") return Unscaled(settings);
  if (kind.AsString() == "linear") return LinearScaled(settings);
  if (kind.AsString() == "llama3") return Llama3Scaled(settings);
  if (kind.AsString() == "yarn") return YarnScaled(settings);
  return Error(Reason::kModelUnsupported,
               "the model uses the RoPE kind {}, which anelm lacks; pick a model with default, "
               "linear, llama3 or yarn RoPE",
               kind.Excerpt());
}

absl::Status CheckOneFullRotation(const Json& config, const Json& parameters) {
  if (parameters["full_attention"].present() || parameters["sliding_attention"].present()) {
    return Error(Reason::kModelUnsupported,
                 "the model has RoPE settings for each layer type, which anelm lacks; pick a "
                 "model with one set for all layers");
  }
  constexpr std::string_view kKey = "partial_rotary_factor";
  const Json share = parameters[kKey].present() ? parameters[kKey] : config[kKey];
  if (share.has_value() && share.AsNumber() != 1.0) {
    return Error(Reason::kModelUnsupported,
                 "the model rotates only part of each head ({} is {}), which anelm lacks; pick a "
                 "model that rotates all of it",
                 kKey, share.Excerpt());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<PositionEncoding> ReadPositionEncoding(const Json& config, int head_dim,
                                                      int max_positions) {
  const std::string_view key = config["rope_scaling"].truthy() ? "rope_scaling" : "rope_parameters";
  const Json parameters = config[key];
  if (parameters.has_value() && !parameters.is_object()) return BadField(config, key, "an object");
  RETURN_IF_ERROR(CheckOneFullRotation(config, parameters));

  RopeSettings settings{
      .parameters = parameters, .head_dim = head_dim, .max_positions = max_positions};
  // A null is refused: with a wrong base the model runs, and writes nonsense.
  const Json& theta_home = parameters["rope_theta"].present() ? parameters : config;
  if (theta_home["rope_theta"].present()) {
    ASSIGN_OR_RETURN(settings.theta, PositiveField(theta_home, "rope_theta", {}));
  }
  if (settings.theta <= 1) return BadField(theta_home, "rope_theta", "more than 1");
  // Unlike theta, this key counts first at the top level.
  ASSIGN_OR_RETURN(settings.trained_positions,
                   SizeField(config[kTrainedKey].has_value() ? config : parameters, kTrainedKey,
                             max_positions, kMaxContextLength));

  ASSIGN_OR_RETURN(PositionEncoding encoding, Encode(settings));
  for (const float frequency : encoding.rope.inverse_frequencies) {
    if (!std::isfinite(frequency)) return BadField(config, key, "a scaling with finite results");
  }
  return encoding;
}

}  // namespace anelmd
