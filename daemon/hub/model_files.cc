#include "daemon/hub/model_files.h"

#include <algorithm>

#include "daemon/base/files.h"
#include "daemon/base/units.h"
#include "daemon/hub/bundle_files.h"
#include "daemon/hub/gguf_files.h"
#include "daemon/model/bundle_parts.h"
#include "daemon/model/description.h"
#include "daemon/model/embedding_files.h"
#include "daemon/model/gguf_names.h"
#include "daemon/model/weights.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTemplateFolder = "additional_chat_templates";
constexpr int64_t kMaxTextBytes = 256 * kMiB;

bool IsEmbeddingFile(std::string_view path) {
  return std::ranges::find(kEmbeddingFiles, path) != kEmbeddingFiles.end();
}

bool IsDescriptionFile(std::string_view path) {
  return std::ranges::find(kDescriptionFiles, path) != kDescriptionFiles.end() ||
         IsEmbeddingFile(path) ||
         (path.ends_with(".jinja") && fs::path(path).parent_path() == kTemplateFolder);
}

bool HasFileEnding(const Listing& listing, std::string_view ending) {
  return std::ranges::any_of(listing,
                             [&](const auto& entry) { return entry.first.ends_with(ending); });
}

bool Has(const fs::path& folder, std::string_view path) {
  return SizeOfFile(folder / path).has_value();
}

absl::StatusOr<std::vector<std::string>> ReadShardNames(const fs::path& folder) {
  ASSIGN_OR_RETURN(const std::string index, ReadFile(folder / kIndexFile, kMaxTextBytes));
  return ShardNames(index);
}

// The files that hold a folder's weights or should, with their index first.
std::vector<std::string> WeightNames(const fs::path& folder) {
  if (Has(folder, kWeightsFile)) return {std::string(kWeightsFile)};
  auto shards = ReadShardNames(folder);
  if (!shards.ok()) return {std::string(kWeightsFile)};
  shards->emplace(shards->begin(), kIndexFile);
  return *std::move(shards);
}

bool HasTemplate(const fs::path& folder) {
  return Has(folder, kTemplateFile) || Has(folder, kOldTemplateFile) ||
         HasChatTemplate(ReadFile(folder / kTokenizerConfigFile, kMaxTextBytes).value_or(""));
}

std::optional<std::string> MissingFromDescription(const fs::path& folder, const Listing& listing) {
  for (const RepoFile& file : DescriptionFiles(listing)) {
    const std::optional<int64_t> size = SizeOfFile(folder / file.path);
    if (size == file.size) continue;
    // transformers' tokenizers never fetch this one, and it is only the last resort.
    if (!size.has_value() && file.path == kOldTemplateFile && HasTemplate(folder)) continue;
    return file.path;
  }
  return std::nullopt;
}

// With no listing, the evidence is what from_pretrained leaves: each file that it asked for is
// either there or marked absent. Older releases did not ask for a separate template.
std::optional<std::string> MissingFromDescription(const RepoCache& cache, std::string_view commit) {
  const fs::path folder = cache.Snapshot(commit);
  for (const std::string_view path : {kGenerationConfigFile, kTokenizerConfigFile, kTemplateFile}) {
    if (Has(folder, path) || cache.IsMarkedAbsent(commit, path)) continue;
    if (path == kTemplateFile && HasTemplate(folder)) continue;
    // sentence-transformers has no use for this one.
    if (path == kGenerationConfigFile && Has(folder, kModulesFile)) continue;
    return std::string(path);
  }
  return std::nullopt;
}

}  // namespace

absl::Status CheckLayout(const Listing& listing) {
  const bool is_bundle = ListsBundle(listing);
  const bool has_weights =
      is_bundle || listing.contains(kWeightsFile) || listing.contains(kIndexFile);
  if (const auto models = GgufModelsIn(listing); !has_weights && !models.empty()) {
    return Error(Reason::kModelUnsupported,
                 "its weights are GGUF files, and you must choose one; after its name put ':' and "
                 "one of {}",
                 DescribeChoices(models));
  }
  if (!is_bundle && !listing.contains(kConfigFile)) {
    return Error(Reason::kModelUnsupported, "it has no {}, so it is {}", kConfigFile,
                 listing.contains("adapter_config.json")
                     ? "only an adapter; merge it into its base model, and name that folder"
                     : "not a transformers model; name a repository that holds one");
  }
  if (!has_weights) {
    return Error(Reason::kModelUnsupported,
                 "it has no {} or {}{}; name a repository with safetensors weights, or save the "
                 "model to a folder with transformers and name that",
                 kWeightsFile, kIndexFile,
                 HasFileEnding(listing, ".bin") ? ", and .bin weights are not supported" : "");
  }
  if (!listing.contains(kTokenizerFile)) {
    return Error(Reason::kModelUnsupported,
                 "it has no {}; save the model and its tokenizer to a folder with transformers, "
                 "which writes one, and name that",
                 kTokenizerFile);
  }
  for (const auto& [path, file] : listing) {
    const bool is_text =
        IsDescriptionFile(path) || path == kIndexFile || (is_bundle && path == kBundleMetaFile);
    if (is_text && file.size > kMaxTextBytes) {
      return Error(Reason::kModelUnsupported,
                   "its {} holds {}, over the limit of {}; check that it is the right repository",
                   path, FormatBytes(file.size), FormatBytes(kMaxTextBytes));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckConfig(const fs::path& folder) {
  if (IsBundle(folder)) return ReadBundleMeta(folder).status();
  ASSIGN_OR_RETURN(const std::string config, ReadFile(folder / kConfigFile, kMaxTextBytes));
  return ParseModelConfig(WithoutByteOrderMark(config)).status();
}

std::vector<RepoFile> EmbeddingFiles(const Listing& listing) {
  std::vector<RepoFile> files;
  for (const auto& [path, file] : listing) {
    if (IsEmbeddingFile(path)) files.push_back(file);
  }
  return files;
}

absl::Status CheckEmbeddingFiles(const fs::path& folder) {
  ASSIGN_OR_RETURN(const std::string config, ReadFile(folder / kConfigFile, kMaxTextBytes));
  ASSIGN_OR_RETURN(ModelSpec spec, ParseModelConfig(WithoutByteOrderMark(config)));
  return ReadEmbeddingFiles(folder, spec).status();
}

std::vector<RepoFile> DescriptionFiles(const Listing& listing) {
  std::vector<RepoFile> files;
  for (const auto& [path, file] : listing) {
    if (IsDescriptionFile(path)) files.push_back(file);
  }
  return files;
}

bool UsesIndex(const Listing& listing) {
  return !listing.contains(kWeightsFile) && listing.contains(kIndexFile);
}

absl::StatusOr<std::vector<RepoFile>> WeightFiles(const Listing& listing, const fs::path& folder) {
  std::vector<std::string> names = {std::string(kWeightsFile)};
  if (UsesIndex(listing)) {
    ASSIGN_OR_RETURN(names, ReadShardNames(folder));
  }
  std::vector<RepoFile> files;
  for (const std::string& name : names) {
    const auto found = listing.find(name);
    if (found == listing.end() || !name.ends_with(".safetensors")) {
      return Error(Reason::kModelCorrupt,
                   "{} names {}, which is not one of the repository's safetensors files; try "
                   "another revision, or tell the model's authors",
                   kIndexFile, name);
    }
    files.push_back(found->second);
  }
  return files;
}

std::optional<std::string> FindMissingFile(const RepoCache& cache, std::string_view commit,
                                           ModelParts parts) {
  const fs::path folder = cache.Snapshot(commit);
  const std::optional<Listing> listing = cache.ReadListing(commit);
  const bool is_bundle = listing.has_value() ? ListsBundle(*listing) : IsBundle(folder);
  for (const std::string_view path : {is_bundle ? kBundleMetaFile : kConfigFile, kTokenizerFile}) {
    if (!Has(folder, path)) return std::string(path);
  }
  if (is_bundle) {
    auto missing = MissingFromDescription(folder, listing.value_or(Listing()));
    if (missing.has_value() || parts == ModelParts::kDescription) return missing;
    return MissingFromParts(listing, folder);
  }
  auto missing = listing.has_value() ? MissingFromDescription(folder, *listing)
                                     : MissingFromDescription(cache, commit);
  if (missing.has_value() || parts == ModelParts::kDescription) return missing;

  for (const std::string& name : WeightNames(folder)) {
    const std::optional<int64_t> size = SizeOfFile(folder / name);
    if (!size.has_value()) return name;
    if (listing.has_value() && listing->contains(name) && listing->at(name).size != *size) {
      return name;
    }
  }
  return std::nullopt;
}

std::vector<fs::path> FilesInUse(const fs::path& folder) {
  if (std::error_code error; !fs::is_directory(folder, error)) {
    const std::vector<std::string> parts = GgufParts(folder.string());
    return {parts.begin(), parts.end()};
  }
  const bool is_bundle = IsBundle(folder);
  std::vector<std::string> names = is_bundle ? PartFilesIn(folder) : WeightNames(folder);
  if (is_bundle) names.emplace_back(kBundleMetaFile);
  names.insert(names.end(), kDescriptionFiles.begin(), kDescriptionFiles.end());
  names.insert(names.end(), kEmbeddingFiles.begin(), kEmbeddingFiles.end());
  for (const std::string& name : NamesIn(folder / kTemplateFolder)) {
    std::string path = fmt::format("{}/{}", kTemplateFolder, name);
    if (IsDescriptionFile(path)) names.push_back(std::move(path));
  }
  std::ranges::sort(names);
  std::vector<fs::path> paths;
  paths.reserve(names.size());
  for (const std::string& name : names) paths.push_back(folder / name);
  return paths;
}

int64_t BytesInUse(const fs::path& folder) {
  int64_t bytes = 0;
  for (const fs::path& path : FilesInUse(folder)) bytes += SizeOfFile(path).value_or(0);
  return bytes;
}

}  // namespace anelmd
