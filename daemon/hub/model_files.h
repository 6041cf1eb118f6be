#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/hub/cache.h"
#include "daemon/hub/hub.h"
#include "daemon/hub/listing.h"

// Which files a model needs, and whether they are here.

namespace anelmd {

inline constexpr std::string_view kConfigFile = "config.json";
inline constexpr std::string_view kGenerationConfigFile = "generation_config.json";
inline constexpr std::string_view kTokenizerFile = "tokenizer.json";
inline constexpr std::string_view kTokenizerConfigFile = "tokenizer_config.json";
inline constexpr std::string_view kSpecialTokensFile = "special_tokens_map.json";
inline constexpr std::string_view kTemplateFile = "chat_template.jinja";
inline constexpr std::string_view kOldTemplateFile = "chat_template.json";
inline constexpr std::string_view kWeightsFile = "model.safetensors";
inline constexpr std::string_view kIndexFile = "model.safetensors.index.json";

// The files with fixed names that ReadModelDescription() reads of any model.
inline constexpr std::array kDescriptionFiles = {
    kConfigFile,        kGenerationConfigFile, kTokenizerFile,  kTokenizerConfigFile,
    kSpecialTokensFile, kTemplateFile,         kOldTemplateFile};

// Refuses a repository whose file names alone show that we cannot run it.
absl::Status CheckLayout(const Listing& listing);

// Refuses a folder whose config.json, or a bundle whose meta.yaml, we cannot run.
absl::Status CheckConfig(const std::filesystem::path& folder);

// Those of the listed files that sentence-transformers adds, and a refusal of what they call for
// that we lack.
std::vector<RepoFile> EmbeddingFiles(const Listing& listing);
absl::Status CheckEmbeddingFiles(const std::filesystem::path& folder);

// Those of the listed files that ReadModelDescription() reads.
std::vector<RepoFile> DescriptionFiles(const Listing& listing);

// Whether the weights are the shards that an index names. A single file wins, as in transformers.
bool UsesIndex(const Listing& listing);

// The files that hold the weights. If there is an index, it must already be in `folder`.
absl::StatusOr<std::vector<RepoFile>> WeightFiles(const Listing& listing,
                                                  const std::filesystem::path& folder);

// A file that `parts` call for and that the snapshot lacks, or has at the wrong size.
std::optional<std::string> FindMissingFile(const RepoCache& cache, std::string_view commit,
                                           ModelParts parts);

// The files of a model that we would read, in a fixed order. Some may not exist. A GGUF file gives
// itself, or all the parts that it is one of.
std::vector<std::filesystem::path> FilesInUse(const std::filesystem::path& folder);

// The size of the files in `folder` that we use.
int64_t BytesInUse(const std::filesystem::path& folder);

}  // namespace anelmd
