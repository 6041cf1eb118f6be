#include "daemon/model/description.h"

#include <cmath>
#include <limits>
#include <set>

#include "daemon/model/bundle_parts.h"
#include "daemon/model/config.h"
#include "daemon/model/embedding_files.h"
#include "daemon/model/folder.h"
#include "daemon/model/gguf_file.h"
#include "daemon/model/json.h"
#include "daemon/model/tokenizer_files.h"

namespace anelmd {
namespace {

std::optional<float> Within(const Json& value, double least, double most) {
  const std::optional<double> number = value.AsNumber();
  if (!number || *number < least || *number > most) return std::nullopt;
  return static_cast<float>(*number);
}

// These are only advice, so one that makes no sense is dropped and the model stays usable.
GenerationDefaults ReadSampling(const Json& generation) {
  constexpr double kAboveZero = std::numeric_limits<float>::min();
  constexpr double kLargest = 100;
  GenerationDefaults defaults{
      .temperature = Within(generation["temperature"], 0, kLargest),
      .top_p = Within(generation["top_p"], kAboveZero, 1),
      .min_p = Within(generation["min_p"], 0, 1),
      .repetition_penalty = Within(generation["repetition_penalty"], 1 / kLargest, kLargest)};
  if (generation["do_sample"].AsBool() == false) defaults.temperature = 0.0F;
  const int64_t top_k = generation["top_k"].AsInteger().value_or(-1);
  if (top_k >= 0 && top_k <= std::numeric_limits<int>::max()) {
    defaults.top_k = static_cast<int>(top_k);
  }
  return defaults;
}

std::vector<TokenId> ReadEndTokens(const Json& config, const Json& generation, int vocab_size) {
  std::set<TokenId> ids;
  for (const Json& named : {config["eos_token_id"], generation["eos_token_id"]}) {
    for (const Json& value : named.is_array() ? named.Elements() : std::vector{named}) {
      const int64_t id = value.AsInteger().value_or(-1);
      if (id >= 0 && id < vocab_size) ids.insert(static_cast<TokenId>(id));
    }
  }
  return {ids.begin(), ids.end()};
}

absl::StatusOr<ModelDescription> DescribeGguf(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const GgufFile file, GgufFile::Open(path));
  std::string members;
  for (const auto& [ours, theirs] : {std::pair{"temperature", "temp"},
                                     {"top_k", "top_k"},
                                     {"top_p", "top_p"},
                                     {"min_p", "min_p"},
                                     {"repetition_penalty", "penalty_repeat"}}) {
    if (const auto value = file.Number(fmt::format("general.sampling.{}", theirs))) {
      members += fmt::format(R"({}"{}": {})", members.empty() ? "" : ",", ours, *value);
    }
  }
  ASSIGN_OR_RETURN(const Json generation, Json::ParseObject('{' + members + '}', file.name()));
  ModelDescription model{.defaults = ReadSampling(generation)};
  ASSIGN_OR_RETURN(model.spec, SpecFromGguf(file));
  RETURN_IF_ERROR(ReadGgufTokenizer(file, model));
  ASSIGN_OR_RETURN(model.embedding, EmbeddingFromGguf(file, model.spec));
  return model;
}

// Its config.json is a stub that may name the wrong family, so it is not read.
absl::StatusOr<ModelDescription> DescribeBundle(const std::filesystem::path& folder) {
  ASSIGN_OR_RETURN(const BundleMeta meta, ReadBundleMeta(folder));
  std::string members = fmt::format(R"("do_sample": {})", meta.do_sample.value_or(true));
  for (const auto& [name, value] :
       {std::pair{"temperature", meta.temperature}, {"top_p", meta.top_p}, {"top_k", meta.top_k}}) {
    if (value && std::isfinite(*value)) members += fmt::format(R"(,"{}": {})", name, *value);
  }
  ASSIGN_OR_RETURN(const Json advice, Json::ParseObject('{' + members + '}', kBundleMetaFile));
  ASSIGN_OR_RETURN(const Json generation, ReadOptionalJson(folder / "generation_config.json"));
  const bool advises = meta.do_sample || meta.temperature || meta.top_p || meta.top_k;
  ModelDescription model{.spec = {.architecture = meta.architecture,
                                  .vocab_size = meta.vocab_size,
                                  .context_length = meta.context},
                         .defaults = meta.argmax ? GenerationDefaults{.temperature = 0.0F}
                                                 : ReadSampling(advises ? advice : generation),
                         .bundle = meta};
  model.defaults.end_tokens = ReadEndTokens({}, generation, std::numeric_limits<int>::max());
  ASSIGN_OR_RETURN(model.tokenizer, ReadTokenizerFiles(folder));
  return model;
}

}  // namespace

absl::StatusOr<ModelSpec> ParseModelConfig(std::string_view config_json) {
  ASSIGN_OR_RETURN(const Json config, Json::ParseObject(config_json, "config.json"));
  return SpecFromConfig(config);
}

absl::StatusOr<ModelDescription> ReadModelDescription(const std::filesystem::path& folder) {
  if (NamesOneFile(folder)) return DescribeGguf(folder);
  if (IsBundle(folder)) return DescribeBundle(folder);
  ASSIGN_OR_RETURN(const Json config, ReadOptionalJson(folder / "config.json"));
  if (!config.present()) return ExplainMissingConfig(folder);
  ModelDescription model;
  ASSIGN_OR_RETURN(model.spec, SpecFromConfig(config));
  ASSIGN_OR_RETURN(model.embedding, ReadEmbeddingFiles(folder, model.spec));
  ASSIGN_OR_RETURN(model.tokenizer, ReadTokenizerFiles(folder));
  ASSIGN_OR_RETURN(const Json generation, ReadOptionalJson(folder / "generation_config.json"));
  model.defaults = ReadSampling(generation);
  model.defaults.end_tokens = ReadEndTokens(config, generation, model.spec.vocab_size);
  return model;
}

}  // namespace anelmd
