#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/base/cancel.h"
#include "daemon/base/progress.h"
#include "daemon/base/status.h"
#include "daemon/config/settings.h"
#include "daemon/hub/download_quota.h"
#include "daemon/hub/patience.h"

namespace anelmd {

// How much of a model is wanted.
enum class ModelParts : uint8_t {
  kDescription,  // config, tokenizer and templates, which for GGUF is everything
  kEverything,
};

// A model's files on this machine.
struct ModelLocation {
  std::string name;              // as RepoName::ToString() gives it, or the absolute path
  std::string revision;          // the Hub commit; empty for a path
  std::filesystem::path folder;  // or, for GGUF, the first or only file
  int64_t bytes = 0;             // of the files that we use and have
};

// Told which models of a repository are about to go: each is a commit, or a commit, a slash and
// the path of a GGUF file. A failure keeps them all.
using BeforeRemoval =
    std::function<absl::Status(std::string_view repo_id, const std::vector<std::string>& models)>;

// Turns model names into files, through Hugging Face's cache. Thread-safe, also beside other
// processes that use the cache. A name is the absolute path of a folder or GGUF file, or a repo id
// with an optional "@revision" and ":file.gguf" or ":quantisation".
class Hub {
 public:
  // `why_no_bundles`, unless it is OK, is the answer to a pull of a Core ML bundle.
  explicit Hub(HubSettings settings, Patience patience = {}, absl::Status why_no_bundles = {});

  // Never uses the network. MODEL_NOT_FOUND unless all of `parts` are here.
  [[nodiscard]] absl::StatusOr<ModelLocation> Find(std::string_view name, ModelParts parts) const;

  // Asks the Hub what the revision is now, and downloads what the cache lacks of `parts`. Blocks.
  // A model that we cannot run is refused before its weights are fetched. A download that is
  // cut or cancelled resumes at the next call. For a folder, or when the settings say offline,
  // this is Find(). What is received counts against `quota`, if there is one.
  absl::StatusOr<ModelLocation> Pull(std::string_view name, ModelParts parts,
                                     const ProgressCallback& progress,
                                     const Cancellation& cancellation,
                                     const DownloadQuota* quota = nullptr) const;

  // Removes a repository, or the revision or GGUF file named, with the blobs that no other uses,
  // and returns the bytes freed. Follows no link. Removes nothing if it fails with MODEL_IN_USE,
  // during a download, or with MODEL_NOT_OURS, if another tool fetched any of it and `force` is
  // false.
  absl::StatusOr<int64_t> Remove(std::string_view name, bool force,
                                 const BeforeRemoval& before) const;

  // The cached models that are whole and that we can run, by name.
  [[nodiscard]] std::vector<ModelLocation> List() const;

 private:
  HubSettings settings_;
  Patience patience_;
  absl::Status why_no_bundles_;
};

}  // namespace anelmd
