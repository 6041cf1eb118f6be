#include "daemon/hub/hub.h"

#include <algorithm>
#include <optional>
#include <set>

#include "daemon/base/files.h"
#include "daemon/hub/bundle_files.h"
#include "daemon/hub/cache.h"
#include "daemon/hub/download.h"
#include "daemon/hub/gguf_files.h"
#include "daemon/hub/model_files.h"
#include "daemon/hub/names.h"
#include "daemon/hub/remote.h"
#include "daemon/hub/removal.h"
#include "daemon/model/bundle_meta.h"
#include "daemon/model/gguf_names.h"
#include "daemon/text/utf8.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

bool StartsAsGguf(const fs::path& path) {
  std::string magic(4, '\0');
  const auto file = OpenFile(path);
  return file.ok() && (*file)->ReadAt(0, std::as_writable_bytes(std::span(magic))).ok() &&
         magic == "GGUF";
}

absl::StatusOr<ModelLocation> FindPath(const fs::path& path) {
  std::error_code error;
  fs::path folder = fs::canonical(path, error);
  if (error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory) {
    return Error(Reason::kModelNotFound, "{} does not exist; check the path, or give a repo id",
                 path.string());
  }
  const bool is_folder = !error && fs::is_directory(folder, error);
  if (!error && !is_folder) {
    // Parts find each other by name, which following their links might lose.
    if (GgufParts(path).size() > 1)
      folder = fs::canonical(path.parent_path(), error) / path.filename();
    folder = GgufParts(folder).front();
  }
  if (error) return FileError("open", path, error.value());
  // What is wrong with a file that calls itself GGUF is for its reader to say.
  if (!is_folder && path.extension() != ".gguf" && !StartsAsGguf(folder)) {
    RETURN_IF_ERROR(SizeOfFile(folder) ? OpenFile(folder).status() : absl::OkStatus());
    return Error(Reason::kInvalidRequest,
                 "{} is a file, and not in GGUF; name the folder that holds the model's "
                 "config.json, such as {}",
                 path.string(), path.parent_path().string());
  }
  // Callers get the name back as text, and must be able to use it again.
  if (!IsValidUtf8(folder.native())) {
    return Error(Reason::kInvalidRequest, "{} leads to {}, whose name is not UTF-8; rename it",
                 path.string(), folder.string());
  }
  return ModelLocation{.name = folder.string(), .folder = folder, .bytes = BytesInUse(folder)};
}

ModelLocation Locate(const RepoCache& cache, const RepoName& name, const std::string& commit,
                     const std::string& gguf_file = "") {
  const fs::path folder =
      gguf_file.empty() ? cache.Snapshot(commit) : cache.Snapshot(commit) / gguf_file;
  return {
      .name = name.ToString(), .revision = commit, .folder = folder, .bytes = BytesInUse(folder)};
}

absl::StatusOr<ModelLocation> FindCached(const HubSettings& settings, const RepoName& name,
                                         ModelParts parts) {
  const RepoCache cache(settings.cache, name.id);
  std::optional<std::string> first_missing;
  for (const std::string& commit : cache.CommitsOf(name.revision)) {
    if (!name.gguf.empty()) {
      const std::optional<std::string> file = FindWholeGguf(cache, commit, name.gguf);
      if (file.has_value()) return Locate(cache, name, commit, *file);
      continue;
    }
    std::optional<std::string> missing = FindMissingFile(cache, commit, parts);
    if (!missing.has_value()) return Locate(cache, name, commit);
    if (!first_missing.has_value()) first_missing = std::move(missing);
  }
  return Error(
      Reason::kModelNotFound, "{} is {} the cache at {}{}; {}run `anelmctl pull {}`",
      name.ToString(), first_missing.has_value() ? "only partly in" : "not in",
      settings.cache.string(),
      first_missing.has_value() ? fmt::format(" ({} is missing or cut)", *first_missing) : "",
      settings.offline ? "the daemon is offline, so start it without HF_HUB_OFFLINE and " : "",
      name.ToString());
}

// Lets us, and transformers when it is offline, tell a file that is absent from one not yet here.
absl::Status RecordListing(const RepoCache& cache, std::string_view commit,
                           const Listing& listing) {
  RETURN_IF_ERROR(cache.WriteListing(commit, listing));
  std::vector<std::string_view> paths(kDescriptionFiles.begin(), kDescriptionFiles.end());
  paths.push_back(kWeightsFile);
  for (const std::string_view path : paths) {
    if (!listing.contains(path)) RETURN_IF_ERROR(cache.MarkAbsent(commit, path));
  }
  return absl::OkStatus();
}

// Small files come first, each able to refuse the model before the next costs more.
absl::Status FillSnapshot(Downloader& downloader, const Listing& listing, const fs::path& folder,
                          ModelParts parts, const ProgressCallback& progress) {
  RETURN_IF_ERROR(downloader.Fetch({&listing.find(kConfigFile)->second, 1}, nullptr));
  RETURN_IF_ERROR(CheckConfig(folder));
  RETURN_IF_ERROR(downloader.Fetch(EmbeddingFiles(listing), nullptr));
  RETURN_IF_ERROR(CheckEmbeddingFiles(folder));
  std::vector<RepoFile> files = DescriptionFiles(listing);
  if (parts == ModelParts::kEverything) {
    if (UsesIndex(listing)) {
      RETURN_IF_ERROR(downloader.Fetch({&listing.find(kIndexFile)->second, 1}, nullptr));
    }
    ASSIGN_OR_RETURN(const std::vector<RepoFile> weights, WeightFiles(listing, folder));
    files.insert(files.end(), weights.begin(), weights.end());
  }
  return downloader.Fetch(files, progress);
}

absl::Status FillBundle(Downloader& downloader, const Listing& listing, const fs::path& folder,
                        ModelParts parts, const ProgressCallback& progress) {
  RETURN_IF_ERROR(downloader.Fetch({&listing.find(kBundleMetaFile)->second, 1}, nullptr));
  ASSIGN_OR_RETURN(const std::vector<RepoFile> weights, PartFiles(listing, folder));
  std::vector<RepoFile> files = DescriptionFiles(listing);
  if (parts == ModelParts::kEverything) files.insert(files.end(), weights.begin(), weights.end());
  return downloader.Fetch(files, progress);
}

absl::StatusOr<ModelLocation> PullGguf(const RepoCache& cache, Downloader& downloader,
                                       const RepoName& name, const std::string& commit,
                                       const Listing& listing, const ProgressCallback& progress) {
  ASSIGN_OR_RETURN(const std::vector<RepoFile> files, GgufFilesFor(listing, name.gguf));
  RETURN_IF_ERROR(RecordListing(cache, commit, listing));
  RETURN_IF_ERROR(downloader.Fetch(files, progress));
  // The ref is about to move. The repository's other models follow it if they have not changed,
  // which takes only links.
  std::vector<RepoFile> present;
  for (const auto& [path, file] : listing) {
    if (!file.hash.empty() && SizeOfFile(cache.Blob(file)) == file.size) present.push_back(file);
  }
  RETURN_IF_ERROR(downloader.Fetch(present, nullptr));
  RETURN_IF_ERROR(cache.WriteRef(name.revision, commit));
  return Locate(cache, name, commit, files.front().path);
}

absl::StatusOr<ModelLocation> PullRepo(const HubSettings& settings, const Patience& patience,
                                       const absl::Status& why_no_bundles, const RepoName& name,
                                       ModelParts parts, const ProgressCallback& progress,
                                       const Cancellation& cancellation,
                                       const DownloadQuota* quota) {
  ASSIGN_OR_RETURN(std::string token, ReadToken(settings));
  RemoteRepo remote(settings.endpoint, std::move(token), name, patience, cancellation);
  ASSIGN_OR_RETURN(const std::string commit, remote.ResolveCommit());
  ASSIGN_OR_RETURN(const Listing listing, remote.ListFiles(commit));
  const RepoCache cache(settings.cache, name.id);
  Downloader downloader(remote, cache, commit, quota, cancellation);
  if (!name.gguf.empty()) return PullGguf(cache, downloader, name, commit, listing, progress);

  const bool is_bundle = ListsBundle(listing);
  if (is_bundle) RETURN_IF_ERROR(why_no_bundles);
  RETURN_IF_ERROR(CheckLayout(listing));
  RETURN_IF_ERROR(RecordListing(cache, commit, listing));
  const auto fill = is_bundle ? FillBundle : FillSnapshot;
  RETURN_IF_ERROR(fill(downloader, listing, cache.Snapshot(commit), parts, progress));

  // The ref moves last, and never from a commit that has its weights to one that lacks them.
  if (!FindMissingFile(cache, commit, ModelParts::kEverything).has_value() ||
      !FindCached(settings, name, ModelParts::kEverything).ok()) {
    RETURN_IF_ERROR(cache.WriteRef(name.revision, commit));
  }
  return Locate(cache, name, commit);
}

}  // namespace

Hub::Hub(HubSettings settings, Patience patience, absl::Status why_no_bundles)
    : settings_(std::move(settings)),
      patience_(std::move(patience)),
      why_no_bundles_(std::move(why_no_bundles)) {}

absl::StatusOr<ModelLocation> Hub::Find(std::string_view name, ModelParts parts) const {
  ASSIGN_OR_RETURN(const ModelName parsed, ParseModelName(name));
  if (const auto* repo = std::get_if<RepoName>(&parsed)) return FindCached(settings_, *repo, parts);
  return FindPath(std::get<fs::path>(parsed));
}

absl::StatusOr<ModelLocation> Hub::Pull(std::string_view name, ModelParts parts,
                                        const ProgressCallback& progress,
                                        const Cancellation& cancellation,
                                        const DownloadQuota* quota) const {
  ASSIGN_OR_RETURN(const ModelName parsed, ParseModelName(name));
  const auto* repo = std::get_if<RepoName>(&parsed);
  if (repo == nullptr || settings_.offline) return Find(name, parts);
  auto location =
      PullRepo(settings_, patience_, why_no_bundles_, *repo, parts, progress, cancellation, quota);
  if (location.ok()) return location;
  return WithContext(location.status(), fmt::format("cannot pull {}", repo->ToString()));
}

absl::StatusOr<int64_t> Hub::Remove(std::string_view name, bool force,
                                    const BeforeRemoval& before) const {
  ASSIGN_OR_RETURN(const ModelName parsed, ParseModelName(name));
  if (const auto* repo = std::get_if<RepoName>(&parsed)) {
    return RemoveFromCache(settings_.cache, *repo, force, before);
  }
  return Error(Reason::kInvalidRequest,
               "{} is your own, and anelm removes only what is in Hugging Face's cache; give a "
               "repo id, or delete it yourself",
               name);
}

std::vector<ModelLocation> Hub::List() const {
  std::vector<ModelLocation> models;
  for (const std::string& id : RepoCache::RepoIds(settings_.cache)) {
    const RepoCache cache(settings_.cache, id);
    std::set<fs::path> listed;
    const auto add = [&](const std::string& name, bool only_if_new) {
      auto model = Find(name, ModelParts::kEverything);
      if (!model.ok() || (!SizeOfFile(model->folder) && !CheckConfig(model->folder).ok())) return;
      // A GGUF file that did not change is in several snapshots, and is one model.
      std::error_code ignored;
      const bool is_new = listed.insert(fs::canonical(model->folder, ignored)).second;
      if (is_new || !only_if_new) models.push_back(*std::move(model));
    };
    const auto add_all = [&](const std::string& revision, bool only_if_new) {
      add(fmt::format("{}@{}", id, revision), only_if_new);
      std::set<std::string> files;
      for (const std::string& commit : cache.CommitsOf(revision)) {
        for (const std::string& file : GgufModelsIn(cache.Snapshot(commit))) files.insert(file);
      }
      for (const std::string& file : files) {
        add(fmt::format("{}@{}:{}", id, revision, file), only_if_new);
      }
    };
    for (const std::string& revision : cache.Revisions()) add_all(revision, false);
    for (const std::string& commit : cache.Commits()) add_all(commit, true);
  }
  std::ranges::sort(models, {}, &ModelLocation::name);
  return models;
}

}  // namespace anelmd
