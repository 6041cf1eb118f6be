#include "daemon/model/embedding_files.h"

#include <algorithm>
#include <string>
#include <vector>

#include "daemon/base/units.h"
#include "daemon/model/folder.h"
#include "daemon/model/json.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxModulesBytes = kMiB;

struct Mode {
  std::string_view name;
  std::string_view older_key;  // of a flag that selects it
  std::optional<Pooling> pooling;
};

// In the order in which flags put their vectors side by side.
constexpr std::array kModes = {
    Mode{"cls", "pooling_mode_cls_token", std::nullopt},
    Mode{"max", "pooling_mode_max_tokens", Pooling::kMax},
    Mode{"mean", "pooling_mode_mean_tokens", Pooling::kMean},
    Mode{"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", Pooling::kRootMean},
    Mode{"weightedmean", "pooling_mode_weightedmean_tokens", Pooling::kWeightedMean},
    Mode{"lasttoken", "pooling_mode_lasttoken", Pooling::kLastToken}};

absl::Status Lacking(const fs::path& file, std::string_view what) {
  return Error(Reason::kModelUnsupported,
               "{} calls for {}, which anelm lacks; pick an embedding model that is a causal "
               "decoder and a pooling, such as Qwen/Qwen3-Embedding-0.6B",
               file.string(), what);
}

absl::StatusOr<std::vector<Json>> ReadModules(const fs::path& file) {
  if (!HasEntry(file)) return std::vector<Json>();
  ASSIGN_OR_RETURN(const std::string text, ReadModelText(file, kMaxModulesBytes));
  const absl::StatusOr<Json> wrapped = Json::ParseObject(R"({"list": )" + text + '}', "");
  if (!wrapped.ok() || !(*wrapped)["list"].is_array()) {
    return Damaged(file.string(), "is not a JSON list");
  }
  return (*wrapped)["list"].Elements();
}

// Releases keep the same class in different packages.
bool IsModule(const Json& module, std::string_view name) {
  const std::string_view type = module["type"].AsString().value_or("");
  return type.starts_with("sentence_transformers.") && type.ends_with(fmt::format(".{}", name));
}

absl::Status CheckModules(const std::vector<Json>& modules, const fs::path& file) {
  constexpr std::array<std::string_view, 2> kNames = {"Transformer", "Pooling"};
  constexpr std::array<std::string_view, 2> kPaths = {"", "1_Pooling"};
  for (size_t i = 0; i < modules.size(); ++i) {
    const bool leading = i < kNames.size();
    if (!IsModule(modules[i], leading ? kNames[i] : "Normalize")) {
      const std::string_view type = modules[i]["type"].AsString().value_or("");
      return Lacking(file, fmt::format("the module {} in place {}",
                                       QuoteName(type.substr(type.rfind('.') + 1)), i));
    }
    if (leading && modules[i]["path"].AsString().value_or("") != kPaths[i]) {
      return Lacking(file,
                     fmt::format("a {} in the folder {}", kNames[i], modules[i]["path"].Excerpt()));
    }
  }
  return absl::OkStatus();
}

// Models that attend in both directions often say so only in their own code.
absl::Status CheckNoOwnCode(const fs::path& file) {
  ASSIGN_OR_RETURN(const Json config, ReadOptionalJson(file));
  const Json code = config["auto_map"]["AutoModel"];
  if (!code.truthy()) return absl::OkStatus();
  return Lacking(file, fmt::format("code of the model's own ({})", code.Excerpt()));
}

std::vector<std::string_view> ModeNames(const Json& config) {
  std::vector<std::string_view> names;
  if (const Json named = config["pooling_mode"]; named.has_value()) {
    for (const Json& name : named.is_array() ? named.Elements() : std::vector{named}) {
      names.push_back(name.AsString().value_or(""));
    }
    return names;
  }
  for (const Mode& mode : kModes) {
    if (config[mode.older_key].truthy()) names.push_back(mode.name);
  }
  if (names.empty()) names.emplace_back("mean");
  return names;
}

absl::Status ReadPooling(const fs::path& file, int hidden_size, EmbeddingSpec& embedding) {
  RETURN_IF_ERROR(OpenModelFile(file).status());
  ASSIGN_OR_RETURN(const Json config, ReadOptionalJson(file));
  const std::vector<std::string_view> names = ModeNames(config);
  if (names.empty() || names.size() > kModes.size()) {
    return Damaged(file.string(), fmt::format("names {} poolings", names.size()));
  }
  for (const std::string_view name : names) {
    const auto mode = std::ranges::find(kModes, name, &Mode::name);
    if (mode == kModes.end() || !mode->pooling) {
      return Lacking(file, fmt::format("the pooling {}", QuoteName(name)));
    }
    embedding.poolings.push_back(*mode->pooling);
  }
  embedding.dimensions = hidden_size * static_cast<int>(names.size());
  embedding.pools_prompt = config["include_prompt"].AsBool().value_or(true);
  return absl::OkStatus();
}

absl::Status ReadPrompts(const fs::path& file, EmbeddingSpec& embedding) {
  ASSIGN_OR_RETURN(const Json config, ReadOptionalJson(file));
  for (const auto& [name, prompt] : config["prompts"].Members()) {
    if (prompt.has_value() && !prompt.AsString()) {
      return Damaged(file.string(), fmt::format("has no text for the prompt {}", QuoteName(name)));
    }
    embedding.prompts.emplace(name, prompt.AsString().value_or(""));
  }
  embedding.default_prompt = config["default_prompt_name"].AsString().value_or("");
  if (!embedding.default_prompt.empty() && !embedding.prompts.contains(embedding.default_prompt)) {
    return Damaged(file.string(), fmt::format("lacks its default prompt, {}",
                                              QuoteName(embedding.default_prompt)));
  }
  if (const auto kept = config["truncate_dim"].AsInteger(); kept && *kept > 0) {
    embedding.dimensions = static_cast<int>(std::min<int64_t>(*kept, embedding.dimensions));
  }
  return absl::OkStatus();
}

absl::Status CheckReading(const Json& config, const fs::path& file) {
  if (config["do_lower_case"].truthy()) return Lacking(file, "do_lower_case");
  if (const Json task = config["transformer_task"];
      task.has_value() && task.AsString() != "feature-extraction") {
    return Lacking(file, fmt::format("the task {}", task.Excerpt()));
  }
  for (const std::string_view key : {"config_kwargs", "config_args"}) {
    if (config[key]["is_causal"].AsBool() == false) {
      return Lacking(file, "attention in both directions");
    }
  }
  for (const auto& [group, options] : config["processing_kwargs"].Members()) {
    for (const auto& [name, value] : options.Members()) {
      if (group == "chat_template" && name == "add_generation_prompt") continue;
      return Lacking(file, fmt::format("{} in processing_kwargs", QuoteName(name)));
    }
  }
  return absl::OkStatus();
}

// How a text becomes tokens, and how many it may have.
absl::Status ReadReading(const fs::path& folder, EmbeddingSpec& embedding, int& context) {
  ASSIGN_OR_RETURN(const Json config, ReadOptionalJson(folder / kReadingFile));
  RETURN_IF_ERROR(CheckReading(config, folder / kReadingFile));
  embedding.as_chat = config["modality_config"]["message"].present();
  embedding.opens_reply =
      config["processing_kwargs"]["chat_template"]["add_generation_prompt"].truthy();

  ASSIGN_OR_RETURN(const Json tokenizer, ReadOptionalJson(folder / "tokenizer_config.json"));
  embedding.cuts_start = tokenizer["truncation_side"].AsString() == "left";
  const Json named = config["max_seq_length"];
  const auto longest = (named.has_value() ? named : tokenizer["model_max_length"]).AsNumber();
  if (named.has_value() && longest.value_or(0) < 1) {
    return Damaged((folder / kReadingFile).string(), "has no positive max_seq_length");
  }
  if (longest && *longest >= 1 && *longest < context) context = static_cast<int>(*longest);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::optional<EmbeddingSpec>> ReadEmbeddingFiles(const fs::path& folder,
                                                                ModelSpec& spec) {
  ASSIGN_OR_RETURN(const std::vector<Json> modules, ReadModules(folder / kModulesFile));
  // A reranker has modules too, and stays a model that generates.
  if (std::ranges::none_of(modules, [](const Json& one) { return IsModule(one, "Pooling"); })) {
    return std::optional<EmbeddingSpec>();
  }
  RETURN_IF_ERROR(CheckModules(modules, folder / kModulesFile));
  RETURN_IF_ERROR(CheckNoOwnCode(folder / "config.json"));
  EmbeddingSpec embedding{.normalize = modules.size() > 2};
  RETURN_IF_ERROR(ReadPooling(folder / kPoolingFile, spec.hidden_size, embedding));
  RETURN_IF_ERROR(ReadPrompts(folder / kPromptsFile, embedding));
  RETURN_IF_ERROR(ReadReading(folder, embedding, spec.context_length));
  spec.tied_head = true;
  return std::optional(std::move(embedding));
}

}  // namespace anelmd
