#include "daemon/model/config.h"

#include <algorithm>
#include <array>
#include <limits>

#include "absl/strings/ascii.h"
#include "daemon/model/config_fields.h"
#include "daemon/model/rope.h"

namespace anelmd {
namespace {

constexpr std::string_view kPickAnother = "pick a Llama, Mistral, Qwen2 or Qwen3 text model";

// Which layers have a sliding window when the config lists no layer_types.
enum class Windows : uint8_t { kNever, kEveryLayer, kLaterLayersIfEnabled };

// Where a bias comes from: it is never there, always there, or there if the config says so.
enum class Bias : uint8_t { kNever, kAlways, kByConfig };

// What a model_type implies, and transformers' values for the keys that a config leaves out.
struct Family {
  std::string_view name;
  int vocab_size = 0;
  int ffn_size = 0;
  int max_positions = 0;
  std::optional<int> kv_heads;  // else the head count
  std::optional<int> head_dim;  // else hidden_size / heads
  Bias qkv_bias = Bias::kNever;
  Bias attention_output_bias = Bias::kNever;
  Bias ffn_bias = Bias::kNever;
  bool qk_norm = false;
  Windows windows = Windows::kNever;
};

constexpr std::array kFamilies = {
    Family{.name = "llama",
           .vocab_size = 32000,
           .ffn_size = 11008,
           .max_positions = 2048,
           .qkv_bias = Bias::kByConfig,
           .attention_output_bias = Bias::kByConfig,
           .ffn_bias = Bias::kByConfig},
    Family{.name = "mistral",
           .vocab_size = 32000,
           .ffn_size = 14336,
           .max_positions = 131072,
           .kv_heads = 8,
           .windows = Windows::kEveryLayer},
    Family{.name = "qwen2",
           .vocab_size = 151936,
           .ffn_size = 22016,
           .max_positions = 32768,
           .kv_heads = 32,
           .qkv_bias = Bias::kAlways,
           .windows = Windows::kLaterLayersIfEnabled},
    Family{.name = "qwen3",
           .vocab_size = 151936,
           .ffn_size = 22016,
           .max_positions = 32768,
           .kv_heads = 32,
           .head_dim = 128,
           .qkv_bias = Bias::kByConfig,
           .attention_output_bias = Bias::kByConfig,
           .qk_norm = true,
           .windows = Windows::kLaterLayersIfEnabled},
};

std::string_view KindOfModel(const Json& config) {
  if (config["vision_config"].truthy() || config["audio_config"].truthy()) return "multimodal ";
  for (const std::string_view key : {"num_experts", "num_local_experts", "n_routed_experts"}) {
    if (config[key].AsInteger() > 1) return "mixture-of-experts ";
  }
  return "";
}

// Whether a transformers class is a plain decoder, with its language-model head or bare.
bool IsDecoderClass(std::string name) {
  absl::AsciiStrToLower(&name);  // early conversions wrote "LLaMAForCausalLM"
  return std::any_of(kFamilies.begin(), kFamilies.end(), [&name](const Family& family) {
    return name == fmt::format("{}forcausallm", family.name) ||
           name == fmt::format("{}model", family.name);
  });
}

absl::StatusOr<Family> FindFamily(const Json& config) {
  const Json type = config["model_type"];
  if (!type.AsString()) {
    return Error(Reason::kModelUnsupported,
                 "config.json names no model_type, so this is not a transformers model; {}",
                 kPickAnother);
  }
  const auto family = std::find_if(kFamilies.begin(), kFamilies.end(), [&](const Family& known) {
    return type.AsString() == known.name;
  });
  const std::string_view kind = KindOfModel(config);
  if (family == kFamilies.end() || !kind.empty()) {
    return Error(Reason::kModelUnsupported, "anelm lacks the {}architecture {}; {}", kind,
                 type.Excerpt(), kPickAnother);
  }
  const std::vector<Json> classes = config["architectures"].Elements();
  const auto is_decoder = [](const Json& name) {
    return IsDecoderClass(std::string(name.AsString().value_or("")));
  };
  if (!classes.empty() && std::none_of(classes.begin(), classes.end(), is_decoder)) {
    return Error(Reason::kModelUnsupported,
                 "the model is a {}, not a plain text generator; {} whose class ends in "
                 "ForCausalLM",
                 classes.front().Excerpt(), kPickAnother);
  }
  return *family;
}

absl::Status CheckUnquantised(const Json& config) {
  const Json method = config["quantization_config"]["quant_method"];
  std::string name;
  if (method.has_value()) {
    name = method.Excerpt();
  } else if (config["quantization"].truthy()) {
    name = fmt::format("MLX (quantization is {})", config["quantization"].Excerpt());
  } else if (config["quantization_config"].truthy()) {
    name = fmt::format("the quantization_config {}", config["quantization_config"].Excerpt());
  } else {
    return absl::OkStatus();
  }
  return Error(Reason::kModelUnsupported,
               "the model is quantised with {}, which anelm does not read; use the 16-bit model "
               "that it was made from, which anelm can quantise itself",
               name);
}

absl::Status CheckOperations(const Json& config) {
  const Json activation = config["hidden_act"];
  if (activation.has_value() && activation.AsString() != "silu" &&
      activation.AsString() != "swish") {
    return Error(Reason::kModelUnsupported,
                 "the model uses the activation {}, which anelm lacks; pick a model that uses silu",
                 activation.Excerpt());
  }
  const bool not_causal = config["is_causal"].AsBool() == false;
  if (not_causal || config["use_bidirectional_attention"].truthy()) {
    return Error(Reason::kModelUnsupported, "the model attends in both directions ({}); {}",
                 not_causal ? "is_causal is false" : "use_bidirectional_attention is set",
                 kPickAnother);
  }
  return absl::OkStatus();
}

absl::Status ReadSizes(const Json& config, const Family& family, ModelSpec& spec) {
  ASSIGN_OR_RETURN(spec.vocab_size,
                   SizeField(config, "vocab_size", family.vocab_size, kMaxVocabulary));
  ASSIGN_OR_RETURN(spec.hidden_size, SizeField(config, "hidden_size", 4096, kMaxHiddenSize));
  ASSIGN_OR_RETURN(spec.ffn_size,
                   SizeField(config, "intermediate_size", family.ffn_size, kMaxFfnSize));
  ASSIGN_OR_RETURN(spec.layers, SizeField(config, "num_hidden_layers", 32, kMaxLayers));
  ASSIGN_OR_RETURN(spec.heads, SizeField(config, "num_attention_heads", 32, kMaxHeads));

  // A null means the head count in every family; an absent key does not.
  constexpr std::string_view kKvKey = "num_key_value_heads";
  const int kv_heads = config[kKvKey].present() ? spec.heads : family.kv_heads.value_or(spec.heads);
  ASSIGN_OR_RETURN(spec.kv_heads, SizeField(config, kKvKey, kv_heads, kMaxHeads));
  if (spec.heads % spec.kv_heads != 0) {
    return BadField(config, kKvKey, fmt::format("a divisor of the {} attention heads", spec.heads));
  }

  const int head_dim = family.head_dim.value_or(spec.hidden_size / spec.heads);
  ASSIGN_OR_RETURN(spec.head_dim, SizeField(config, "head_dim", head_dim, kMaxHeadDim));
  if (spec.head_dim == 0 || spec.head_dim % 2 != 0 || spec.head_dim > kMaxHeadDim) {
    return Error(Reason::kModelCorrupt,
                 "config.json gives a head_dim of {}, which must be even and from 2 to {}; check "
                 "it, hidden_size and num_attention_heads",
                 spec.head_dim, kMaxHeadDim);
  }

  const int64_t rows = std::max({spec.vocab_size, spec.ffn_size, spec.heads * spec.head_dim});
  if (rows * spec.hidden_size > std::numeric_limits<int>::max()) {
    return Error(Reason::kModelUnsupported,
                 "config.json calls for a matrix of {} x {}, over anelm's limit of 2^31 values; "
                 "pick a smaller model",
                 rows, spec.hidden_size);
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> HasBias(const Json& config, std::string_view key, Bias bias) {
  if (bias == Bias::kByConfig) return FlagField(config, key);
  return bias == Bias::kAlways;
}

// The size of the windowed layers' window, or 0 if there is none.
absl::StatusOr<int> ReadWindowSize(const Json& config, const Family& family) {
  if (family.windows == Windows::kLaterLayersIfEnabled) {
    ASSIGN_OR_RETURN(const bool enabled, FlagField(config, "use_sliding_window"));
    if (!enabled) return 0;
  }
  if (config["sliding_window"].present() && !config["sliding_window"].has_value()) return 0;
  return SizeField(config, "sliding_window", 4096, kMaxContextLength);
}

absl::StatusOr<std::vector<int>> ListedWindows(const Json& config, int layers, int window) {
  std::vector<int> windows;
  for (const Json& type : config["layer_types"].Elements()) {
    const bool sliding = type.AsString() == "sliding_attention";
    if (!sliding && type.AsString() != "full_attention") {
      return Error(Reason::kModelUnsupported,
                   "the model has layers of the type {}, which anelm lacks; pick a model with "
                   "only full_attention and sliding_attention layers",
                   type.Excerpt());
    }
    windows.push_back(sliding ? window : 0);
  }
  if (std::ssize(windows) != layers) {
    return BadField(config, "layer_types", fmt::format("a list for {} layers", layers));
  }
  return windows;
}

absl::StatusOr<std::vector<int>> ReadWindows(const Json& config, const Family& family, int layers) {
  std::vector<int> windows(layers);
  if (family.windows == Windows::kNever) return windows;
  ASSIGN_OR_RETURN(const int window, ReadWindowSize(config, family));
  if (config["layer_types"].has_value()) return ListedWindows(config, layers, window);
  int64_t first = 0;
  if (window > 0 && family.windows == Windows::kLaterLayersIfEnabled) {
    const Json full_layers = config["max_window_layers"];
    first = full_layers.has_value() ? full_layers.AsInteger().value_or(-1) : 28;
    if (first < 0) return BadField(config, "max_window_layers", "a whole number");
  }
  for (int64_t layer = first; layer < layers; ++layer) windows[layer] = window;
  return windows;
}

}  // namespace

absl::StatusOr<ModelSpec> SpecFromConfig(const Json& config) {
  ASSIGN_OR_RETURN(const Family family, FindFamily(config));
  RETURN_IF_ERROR(CheckUnquantised(config));
  RETURN_IF_ERROR(CheckOperations(config));

  ModelSpec spec{.architecture = std::string(family.name), .qk_norm = family.qk_norm};
  RETURN_IF_ERROR(ReadSizes(config, family, spec));
  ASSIGN_OR_RETURN(spec.norm_epsilon, PositiveField(config, "rms_norm_eps", 1e-6));
  ASSIGN_OR_RETURN(spec.tied_head, FlagField(config, "tie_word_embeddings"));
  ASSIGN_OR_RETURN(spec.qkv_bias, HasBias(config, "attention_bias", family.qkv_bias));
  ASSIGN_OR_RETURN(spec.attention_output_bias,
                   HasBias(config, "attention_bias", family.attention_output_bias));
  ASSIGN_OR_RETURN(spec.ffn_bias, HasBias(config, "mlp_bias", family.ffn_bias));
  ASSIGN_OR_RETURN(spec.sliding_windows, ReadWindows(config, family, spec.layers));

  ASSIGN_OR_RETURN(const int max_positions, SizeField(config, "max_position_embeddings",
                                                      family.max_positions, kMaxContextLength));
  ASSIGN_OR_RETURN(PositionEncoding positions,
                   ReadPositionEncoding(config, spec.head_dim, max_positions));
  spec.rope = std::move(positions.rope);
  spec.context_length = positions.context_length;
  return spec;
}

}  // namespace anelmd
