#include "daemon/hub/removal.h"

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "daemon/hub/cache.h"
#include "daemon/hub/gguf_files.h"
#include "daemon/hub/shared_blobs.h"
#include "daemon/model/gguf_names.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

fs::file_type TypeOf(const fs::path& path) {
  std::error_code error;
  return fs::symlink_status(path, error).type();
}

// The files and links at or below `path`, without those that the Finder leaves. Follows no link.
void ListFiles(const fs::path& path, std::set<fs::path>& files) {
  const fs::file_type type = TypeOf(path);
  if (type == fs::file_type::directory) {
    for (const std::string& name : NamesIn(path)) ListFiles(path / name, files);
  } else if (type != fs::file_type::not_found && path.filename() != ".DS_Store") {
    files.insert(path);
  }
}

// One repository, or one of its revisions or GGUF models, on its way out.
class Removal {
 public:
  Removal(const fs::path& cache, const RepoName& name)
      : root_(cache), name_(name), repo_(cache, name.id) {}

  absl::Status Plan() {
    if (TypeOf(repo_.folder()) == fs::file_type::symlink) {
      return Error(Reason::kInvalidRequest,
                   "{} is a link, and anelm removes nothing outside the cache; remove the link and "
                   "its target yourself",
                   repo_.folder().string());
    }
    std::set<fs::path> going, staying;  // the snapshots' files
    const std::vector<std::string> named = repo_.CommitsOf(name_.revision);
    size_t snapshots = 0;
    for (const std::string& commit : repo_.Commits()) {
      if (commit == ".DS_Store") continue;
      ++snapshots;
      if (name_.revision_given && std::ranges::count(named, commit) == 0) {
        ListFiles(repo_.Snapshot(commit), staying);
      } else if (name_.gguf.empty()) {
        ListFiles(repo_.Snapshot(commit), going);
        commits_.push_back(commit);
        models_.push_back(commit);
      } else {
        RETURN_IF_ERROR(PlanGguf(commit, going, staying));
      }
    }
    if (name_.revision_given || !name_.gguf.empty()
            ? models_.empty()
            : TypeOf(repo_.folder()) != fs::file_type::directory) {
      return Error(Reason::kModelNotFound,
                   "{} is not in the cache at {}; `anelmctl models` lists what is",
                   name_.ToString(), root_.string());
    }
    contents_ = ContentsOf(going);
    whole_ = commits_.size() == snapshots;
    // Another file's download may have begun, and have only a blob.
    if (!name_.gguf.empty()) {
      std::set<fs::path> blobs;
      ListFiles(repo_.folder() / "blobs", blobs);
      whole_ = whole_ && std::ranges::includes(contents_, blobs);
    }
    if (whole_) ListFiles(repo_.folder() / "blobs", contents_);
    const std::set<fs::path> still_used = ContentsOf(staying);
    for (const fs::path& file : contents_) {
      if (file.parent_path() == repo_.folder() / "blobs" && !still_used.contains(file)) {
        blobs_.push_back(file);
      }
    }
    return absl::OkStatus();
  }

  [[nodiscard]] absl::Status CheckOurs() const {
    const std::set<std::string> stamps = repo_.FetchedStamps();
    const auto is_ours = [&](const fs::path& file) {
      if (!LiesInside(root_, file)) return false;
      const fs::file_type type = TypeOf(file);
      if (type == fs::file_type::not_found) return true;  // nothing to lose
      if (file.extension() == ".incomplete") return repo_.WasFetched(file.stem().string());
      return type == fs::file_type::regular && stamps.contains(StampOfFile(file).value_or(""));
    };
    if (std::ranges::all_of(contents_, is_ours) &&
        std::ranges::all_of(commits_,
                            [&](const auto& commit) { return repo_.WasPulled(commit); })) {
      return absl::OkStatus();
    }
    return Error(Reason::kModelNotOurs,
                 "another Hugging Face tool downloaded some of {}, and may still need it; remove "
                 "it with --force if you are sure",
                 name_.ToString());
  }

  // Keeps every downloader away from the blobs, for as long as this lives.
  absl::Status Lock() {
    std::set<std::string> hashes;
    for (const fs::path& blob : blobs_) {
      const std::string file = blob.filename().string();
      const std::string hash = file.substr(0, file.find('.'));
      if (!(IsSha1(hash) || IsSha256(hash)) || !hashes.insert(hash).second) continue;
      Cancellation taken;
      absl::StatusOr<UniqueFd> lock = repo_.Lock({.hash = hash}, taken, [&] { taken.Cancel(); });
      if (taken.cancelled()) {
        return Error(Reason::kModelInUse,
                     "{} is being downloaded; stop the download or let it finish, and try again",
                     name_.ToString());
      }
      RETURN_IF_ERROR(lock.status());
      locks_.push_back(*std::move(lock));
    }
    return absl::OkStatus();
  }

  [[nodiscard]] const std::vector<std::string>& models() const { return models_; }

  // Whatever refers to a thing goes before it, so a removal that is cut leaves a valid cache.
  absl::StatusOr<int64_t> Run() {
    for (const std::string& commit : commits_) {
      for (const fs::path& path : repo_.RecordsOf(commit)) RETURN_IF_ERROR(Delete(path).status());
    }
    int64_t freed = 0;
    for (const std::string& commit : commits_) {
      ASSIGN_OR_RETURN(const int64_t bytes, Delete(repo_.Snapshot(commit)));
      freed += bytes;
    }
    for (const fs::path& file : gguf_files_) {
      ASSIGN_OR_RETURN(const int64_t bytes, Delete(file));
      freed += bytes;
    }
    for (const fs::path& blob : blobs_) {
      const std::optional<fs::path> payload = LinkTarget(blob);
      ASSIGN_OR_RETURN(const int64_t bytes, Delete(blob));
      freed += bytes + (payload ? SweepSharedBlob(root_, *payload) : 0);
      RETURN_IF_ERROR(Delete(repo_.FetchRecord(blob.filename().string())).status());
    }
    if (whole_) RETURN_IF_ERROR(Delete(repo_.folder()).status());
    return freed;
  }

 private:
  // Sorts a snapshot's files by whether they are the named model's. If all are, the commit goes.
  absl::Status PlanGguf(const std::string& commit, std::set<fs::path>& going,
                        std::set<fs::path>& staying) {
    const fs::path snapshot = repo_.Snapshot(commit);
    std::set<fs::path> others;
    ListFiles(snapshot, others);
    // With the listing, a name means the same whichever files happen to be here.
    const std::optional<Listing> listing = repo_.ReadListing(commit);
    const absl::StatusOr<std::string> first =
        ChooseGguf(listing ? GgufModelsIn(*listing) : GgufModelsIn(snapshot), name_.gguf);
    const auto is_here = [&](const std::string& part) { return others.contains(snapshot / part); };
    if (first.ok() && std::ranges::any_of(GgufParts(*first), is_here)) {
      models_.push_back(fmt::format("{}/{}", commit, *first));
      for (const std::string& part : GgufParts(*first)) {
        if (others.erase(snapshot / part) == 0) continue;
        going.insert(snapshot / part);
        gguf_files_.push_back(snapshot / part);
      }
      if (others.empty()) commits_.push_back(commit);
    } else if (!first.ok() && ReasonOf(first.status()) != Reason::kModelNotFound) {
      return WithContext(first.status(), name_.id);
    }
    staying.merge(others);
    return absl::OkStatus();
  }

  // What holds the bytes of snapshots' files: the targets of links, and plain files themselves.
  [[nodiscard]] std::set<fs::path> ContentsOf(const std::set<fs::path>& files) const {
    std::set<fs::path> contents;
    for (const fs::path& file : files) {
      // A link may be absolute, and spell the cache's path in another way.
      const fs::path target = LinkTarget(file).value_or(file);
      std::error_code error;
      const bool is_blob = fs::equivalent(target.parent_path(), repo_.folder() / "blobs", error);
      contents.insert(is_blob ? repo_.folder() / "blobs" / target.filename() : target);
    }
    return contents;
  }

  // Returns the bytes of the plain files that went.
  [[nodiscard]] absl::StatusOr<int64_t> Delete(const fs::path& path) const {
    if (!LiesInside(root_, path)) return 0;
    std::set<fs::path> files;
    ListFiles(path, files);
    int64_t bytes = 0;
    for (const fs::path& file : files) {
      if (TypeOf(file) == fs::file_type::regular) bytes += SizeOfFile(file).value_or(0);
    }
    std::error_code error;
    fs::remove_all(path, error);
    if (error) return FileError("delete", path, error.value());
    return bytes;
  }

  const fs::path root_;
  const RepoName name_;
  const RepoCache repo_;
  bool whole_ = false;
  std::vector<std::string> commits_;  // those that go wholly
  std::vector<std::string> models_;   // as BeforeRemoval has them
  std::vector<fs::path> gguf_files_;
  std::set<fs::path> contents_;
  std::vector<fs::path> blobs_;  // those of the contents that no other revision uses
  std::vector<UniqueFd> locks_;
};

}  // namespace

absl::StatusOr<int64_t> RemoveFromCache(const fs::path& cache, const RepoName& name, bool force,
                                        const BeforeRemoval& before) {
  std::error_code error;
  const fs::path root = fs::canonical(cache, error);
  Removal removal(error ? cache : root, name);
  RETURN_IF_ERROR(removal.Plan());
  if (!force) RETURN_IF_ERROR(removal.CheckOurs());
  RETURN_IF_ERROR(removal.Lock());
  if (before) RETURN_IF_ERROR(before(name.id, removal.models()));
  return removal.Run();
}

}  // namespace anelmd
