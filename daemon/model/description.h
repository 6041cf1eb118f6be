#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/base/token.h"
#include "daemon/model/bundle_meta.h"
#include "daemon/model/pooling.h"
#include "daemon/model/spec.h"

namespace anelmd {

struct TokenizerData {
  std::string tokenizer_json;
  // Spellings by the names that templates use: "bos_token", "eos_token", "pad_token" and so on.
  std::map<std::string, std::string> special_tokens;
  // Jinja sources by name: "default", and perhaps "tool_use". Empty for a base model.
  std::map<std::string, std::string> chat_templates;
  std::string tokenizer_config_json;  // empty if the model has none
};

// What the model's authors recommend. A value is absent where their files are silent.
struct GenerationDefaults {
  std::optional<float> temperature;  // 0 where the files turn sampling off
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  // Every id that config.json or generation_config.json names as an end of text, sorted.
  std::vector<TokenId> end_tokens;
};

// All of a model but its weights.
struct ModelDescription {
  ModelSpec spec;
  TokenizerData tokenizer;
  GenerationDefaults defaults;
  std::optional<EmbeddingSpec> embedding;  // for a model that gives vectors, and no text
  // A Core ML bundle's files do not give its shape, so its spec has only the architecture, the
  // context and perhaps the vocabulary's size.
  std::optional<BundleMeta> bundle;
};

// Reads the text of a config.json as transformers 4 or 5 would. MODEL_UNSUPPORTED names the
// architecture, RoPE kind or quantisation that we lack.
absl::StatusOr<ModelSpec> ParseModelConfig(std::string_view config_json);

// Reads a Hugging Face model folder, a GGUF file or a bundle. Its weights need not be there.
absl::StatusOr<ModelDescription> ReadModelDescription(const std::filesystem::path& folder);

}  // namespace anelmd
