#include <cmath>

#include "daemon/model/config_fields.h"
#include "daemon/model/folder.h"
#include "daemon/model/gguf_file.h"
#include "daemon/model/rope.h"

namespace anelmd {
namespace {

// The keys of a model's shape start with its architecture.
std::string Key(const GgufFile& file, std::string_view name) {
  return fmt::format("{}.{}", file.Text("general.architecture"), name);
}

absl::Status ReadHeads(const GgufFile& file, ModelSpec& spec) {
  ASSIGN_OR_RETURN(spec.heads, file.Size(Key(file, "attention.head_count"), {}, kMaxHeads));
  ASSIGN_OR_RETURN(spec.kv_heads,
                   file.Size(Key(file, "attention.head_count_kv"), spec.heads, kMaxHeads));
  ASSIGN_OR_RETURN(spec.head_dim, file.Size(Key(file, "attention.key_length"),
                                            spec.hidden_size / spec.heads, kMaxHeadDim));
  if (spec.heads % spec.kv_heads != 0 || spec.head_dim == 0 || spec.head_dim % 2 != 0 ||
      spec.head_dim > kMaxHeadDim) {
    return Damaged(file.name(),
                   fmt::format("has {} heads of {} values over {} KV heads, which no model has",
                               spec.heads, spec.head_dim, spec.kv_heads));
  }
  for (const std::string_view name : {"attention.value_length", "rope.dimension_count"}) {
    ASSIGN_OR_RETURN(const int size, file.Size(Key(file, name), spec.head_dim, kMaxHeadDim));
    if (size == spec.head_dim) continue;
    return Error(Reason::kModelUnsupported,
                 "{} in {} is {} where its heads have {} values, which anelm lacks; pick a model "
                 "in which they are equal",
                 Key(file, name), file.name(), size, spec.head_dim);
  }
  return absl::OkStatus();
}

// The file's RoPE settings as config.json would have them, so that both kinds of file give the
// same frequencies.
absl::StatusOr<Json> RopeAsConfig(const GgufFile& file) {
  ASSIGN_OR_RETURN(const double theta, file.Positive(Key(file, "rope.freq_base"), 10000));
  if (theta <= 1) return Damaged(file.name(), "has a RoPE base of 1 or less");
  const std::string_view kind = file.Text(Key(file, "rope.scaling.type"));
  if (!kind.empty() && kind != "none" && kind != "linear" && kind != "yarn") {
    return Error(Reason::kModelUnsupported,
                 "{} uses the RoPE kind {}, which anelm lacks; pick a model with default, linear, "
                 "llama3 or yarn RoPE",
                 file.name(), QuoteName(kind));
  }
  std::string members = fmt::format(R"("rope_theta": {})", theta);
  // Writers put 0 for a setting that the model does not have.
  const auto copy = [&](std::string_view from, std::string_view to) -> absl::Status {
    if (!file.Has(Key(file, from)) || file.Number(Key(file, from)) == 0) return absl::OkStatus();
    ASSIGN_OR_RETURN(const double value, file.Positive(Key(file, from), {}));
    members += fmt::format(R"(, "{}": {})", to, value);
    return absl::OkStatus();
  };
  const std::string_view factor =
      file.Has(Key(file, "rope.scaling.factor")) ? "rope.scaling.factor" : "rope.scale_linear";
  if (kind != "none" && file.Number(Key(file, factor)).value_or(0) != 0) {
    members += fmt::format(R"(, "rope_type": "{}")", kind == "yarn" ? "yarn" : "linear");
    RETURN_IF_ERROR(copy(factor, "factor"));
    RETURN_IF_ERROR(
        copy("rope.scaling.original_context_length", "original_max_position_embeddings"));
    RETURN_IF_ERROR(copy("rope.scaling.yarn_attn_factor", "attention_factor"));
    RETURN_IF_ERROR(copy("rope.scaling.yarn_beta_fast", "beta_fast"));
    RETURN_IF_ERROR(copy("rope.scaling.yarn_beta_slow", "beta_slow"));
    if (file.Number(Key(file, "rope.scaling.yarn_truncate")) == 0) {
      members += R"(, "truncate": false)";
    }
  }
  return Json::ParseObject(fmt::format(R"({{"rope_parameters": {{{}}}}})", members), file.name());
}

// Llama 3's scaling comes ready-made, as a divisor for each frequency.
absl::Status ApplyRopeDivisors(const GgufFile& file, std::vector<float>& frequencies) {
  const auto found = file.tensors().find("rope_freqs.weight");
  if (found == file.tensors().end()) return absl::OkStatus();
  const Tensor& tensor = found->second;
  std::vector<float> divisors(frequencies.size());
  if (tensor.rows == 1 && tensor.columns == std::ssize(divisors)) {
    RETURN_IF_ERROR(tensor.ReadRows(0, divisors));
  }
  for (size_t pair = 0; pair < divisors.size(); ++pair) {
    if (divisors[pair] <= 0 || !std::isfinite(frequencies[pair] / divisors[pair])) {
      return Damaged(file.name(), "lacks a positive rope_freqs.weight for each pair of a head");
    }
    frequencies[pair] /= divisors[pair];
  }
  return absl::OkStatus();
}

absl::Status ReadPositions(const GgufFile& file, ModelSpec& spec) {
  ASSIGN_OR_RETURN(const int context,
                   file.Size(Key(file, "context_length"), {}, kMaxContextLength));
  ASSIGN_OR_RETURN(const Json config, RopeAsConfig(file));
  absl::StatusOr<PositionEncoding> positions = ReadPositionEncoding(config, spec.head_dim, context);
  if (!positions.ok()) return Damaged(file.name(), "has RoPE scaling that makes no sense");
  spec.rope = std::move(positions->rope);
  spec.context_length = positions->context_length;
  ASSIGN_OR_RETURN(const double gain, file.Positive(Key(file, "rope.scaling.attn_factor"), 1));
  spec.rope.attention_factor *= static_cast<float>(gain);

  // Mistral's files call themselves llama. A window in Qwen's is one that is switched off.
  int window = 0;
  if (const std::string key = Key(file, "attention.sliding_window");
      spec.architecture == "llama" && file.Number(key) != 0) {
    ASSIGN_OR_RETURN(window, file.Size(key, 0, kMaxContextLength));
  }
  spec.sliding_windows.assign(spec.layers, window);
  return ApplyRopeDivisors(file, spec.rope.inverse_frequencies);
}

}  // namespace

absl::StatusOr<ModelSpec> SpecFromGguf(const GgufFile& file) {
  const auto has = [&file](const char* tensor) { return file.tensors().contains(tensor); };
  ModelSpec spec{.architecture = std::string(file.Text("general.architecture")),
                 .tied_head = !has("output.weight"),
                 .qkv_bias = has("blk.0.attn_q.bias"),
                 .attention_output_bias = has("blk.0.attn_output.bias"),
                 .ffn_bias = has("blk.0.ffn_up.bias")};
  spec.qk_norm = spec.architecture == "qwen3";
  if (!has("token_embd.weight")) return Damaged(file.name(), "lacks the tensor token_embd.weight");
  spec.vocab_size = file.tensors().at("token_embd.weight").rows;
  if (spec.vocab_size > kMaxVocabulary) {
    return Error(Reason::kModelUnsupported,
                 "{} has {} tokens, over anelm's limit of {}; pick another model", file.name(),
                 spec.vocab_size, kMaxVocabulary);
  }
  ASSIGN_OR_RETURN(spec.hidden_size, file.Size(Key(file, "embedding_length"), {}, kMaxHiddenSize));
  ASSIGN_OR_RETURN(spec.ffn_size, file.Size(Key(file, "feed_forward_length"), {}, kMaxFfnSize));
  ASSIGN_OR_RETURN(spec.layers, file.Size(Key(file, "block_count"), {}, kMaxLayers));
  ASSIGN_OR_RETURN(spec.norm_epsilon,
                   file.Positive(Key(file, "attention.layer_norm_rms_epsilon"), {}));
  RETURN_IF_ERROR(ReadHeads(file, spec));
  RETURN_IF_ERROR(ReadPositions(file, spec));
  // The tensors are at hand, and that they fit the spec is what bounds its matrices.
  RETURN_IF_ERROR(WeightsFromGguf(file, spec).status());
  return spec;
}

absl::StatusOr<std::optional<EmbeddingSpec>> EmbeddingFromGguf(const GgufFile& file,
                                                               const ModelSpec& spec) {
  constexpr double kNone = 0, kMean = 1, kCls = 2, kLast = 3;
  const double type = file.Number(Key(file, "pooling_type")).value_or(kNone);
  if (type == kNone) return std::optional<EmbeddingSpec>();
  if (type != kMean && type != kLast) {
    return Error(Reason::kModelUnsupported,
                 "{} has the pooling {}, which anelm lacks; pick an embedding model that pools by "
                 "the mean or the last token",
                 file.name(), type == kCls ? "\"cls\"" : fmt::format("number {}", type));
  }
  // The format has no word for normalising, and llama.cpp does it unless told not to.
  return std::optional(
      EmbeddingSpec{.poolings = {type == kMean ? Pooling::kMean : Pooling::kLastToken},
                    .dimensions = spec.hidden_size,
                    .normalize = true});
}

}  // namespace anelmd
