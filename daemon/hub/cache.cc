#include "daemon/hub/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>

#include "daemon/base/units.h"
#include "daemon/hub/names.h"
#include "daemon/hub/patience.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRepoPrefix = "models--";
constexpr std::string_view kOurFolder = ".anelm";
constexpr std::string_view kFetchRecordFormat = "1 ";
constexpr int64_t kMaxListingBytes = 64 * kMiB;
constexpr mode_t kLockMode = 0664;  // so that the users of a shared cache can all take it

// Backup tools skip a folder that has this file (bford.info/cachedir).
constexpr std::string_view kCacheTag = "Signature: 8a477f597d28d172789f06886806bc55\n";

std::string ReplaceFirst(std::string_view text, std::string_view from, std::string_view to) {
  std::string result(text);
  if (const size_t at = text.find(from); at != std::string_view::npos) {
    result.replace(at, from.size(), to);
  }
  return result;
}

absl::Status MakeFolder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  return error ? FileError("create", folder, error.value()) : absl::OkStatus();
}

// Leaves a file that is already right alone, so that a whole cache may be read-only.
absl::Status Store(const fs::path& path, std::string_view content) {
  const auto present = ReadFile(path, std::ssize(content));
  if (present.ok() && *present == content) return absl::OkStatus();
  RETURN_IF_ERROR(MakeFolder(path.parent_path()));
  return WriteFileAtomically(path, content);
}

bool IsSameFile(int fd, const fs::path& path) {
  struct stat opened = {};
  struct stat named = {};
  return fstat(fd, &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

std::vector<fs::path> RefsIn(const fs::path& folder) {
  std::vector<fs::path> refs;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (SizeOfFile(entry->path()).has_value() && entry->path().extension() != ".tmp") {
      refs.push_back(entry->path());
    }
  }
  return refs;
}

}  // namespace

std::optional<int64_t> SizeOfFile(const fs::path& path) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return std::nullopt;
  return info.st_size;
}

// It is stored, so it counts from 1970, and not from the C++ library's own epoch for files.
std::optional<std::string> StampOfFile(const fs::path& path) {
  const std::optional<int64_t> size = SizeOfFile(path);
  std::error_code error;
  const auto time = std::chrono::floor<std::chrono::microseconds>(fs::last_write_time(path, error));
  if (!size.has_value() || error) return std::nullopt;
  return fmt::format("{} {}", *size,
                     std::chrono::file_clock::to_sys(time).time_since_epoch().count());
}

std::vector<std::string> NamesIn(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename().string());
  }
  std::ranges::sort(names);
  return names;
}

RepoCache::RepoCache(fs::path cache, std::string_view repo_id)
    : cache_(std::move(cache)),
      folder_(cache_ / fmt::format("{}{}", kRepoPrefix, ReplaceFirst(repo_id, "/", "--"))) {}

std::vector<std::string> RepoCache::RepoIds(const fs::path& cache) {
  std::vector<std::string> ids;
  for (const std::string& name : NamesIn(cache)) {
    if (name.starts_with(kRepoPrefix)) {
      ids.push_back(ReplaceFirst(name.substr(kRepoPrefix.size()), "--", "/"));
    }
  }
  return ids;
}

fs::path RepoCache::Blob(const RepoFile& file) const { return folder_ / "blobs" / file.hash; }

fs::path RepoCache::PartialBlob(const RepoFile& file) const { return Blob(file) += ".incomplete"; }

fs::path RepoCache::Snapshot(std::string_view commit) const {
  return folder_ / "snapshots" / commit;
}

std::vector<std::string> RepoCache::Revisions() const {
  const fs::path refs = folder_ / "refs";
  const std::vector<fs::path> files = RefsIn(refs);
  std::vector<std::string> revisions;
  revisions.reserve(files.size());
  for (const fs::path& file : files) revisions.push_back(file.lexically_relative(refs).string());
  return revisions;
}

std::vector<std::string> RepoCache::Commits() const { return NamesIn(folder_ / "snapshots"); }

std::vector<std::string> RepoCache::CommitsOf(std::string_view revision) const {
  if (IsSha1(revision)) return {std::string(revision)};
  std::vector<std::string> commits;
  for (const fs::path& base : {folder_, folder_ / kOurFolder}) {
    const std::string text = ReadFile(base / "refs" / revision, kKiB).value_or("");
    const std::string_view commit = WithoutOuterSpace(text);
    if (IsSha1(commit) && (commits.empty() || commits.front() != commit)) {
      commits.emplace_back(commit);
    }
  }
  return commits;
}

absl::Status RepoCache::WriteRef(std::string_view revision, std::string_view commit) const {
  if (revision == commit) return absl::OkStatus();
  RETURN_IF_ERROR(Store(folder_ / "refs" / revision, commit));
  return Store(folder_ / kOurFolder / "refs" / revision, commit);
}

std::optional<Listing> RepoCache::ReadListing(std::string_view commit) const {
  for (const fs::path& base : {folder_ / kOurFolder, folder_}) {
    const auto text = ReadFile(base / "trees" / fmt::format("{}.json", commit), kMaxListingBytes);
    if (!text.ok()) continue;
    if (auto listing = ParseStoredListing(*text)) return listing;
  }
  return std::nullopt;
}

absl::Status RepoCache::WriteListing(std::string_view commit, const Listing& listing) const {
  // huggingface_hub's scan calls a repository without this folder corrupt.
  RETURN_IF_ERROR(MakeFolder(folder_ / "snapshots"));
  return Store(folder_ / kOurFolder / "trees" / fmt::format("{}.json", commit),
               FormatStoredListing(listing));
}

bool RepoCache::IsMarkedAbsent(std::string_view commit, std::string_view path) const {
  return SizeOfFile(folder_ / ".no_exist" / commit / path).has_value();
}

absl::Status RepoCache::MarkAbsent(std::string_view commit, std::string_view path) const {
  return Store(folder_ / ".no_exist" / commit / path, "");
}

absl::Status RepoCache::MakeRoom(int64_t bytes) const {
  const fs::path blobs = folder_ / "blobs";
  RETURN_IF_ERROR(MakeFolder(blobs));
  if (const fs::path tag = cache_ / "CACHEDIR.TAG"; !SizeOfFile(tag).has_value()) {
    WriteFileAtomically(tag, kCacheTag).IgnoreError();
  }
  // Some network and FUSE file systems report no capacity. A write will tell.
  std::error_code error;
  const fs::space_info space = fs::space(blobs, error);
  if (error || space.capacity == 0 || space.available >= static_cast<uintmax_t>(bytes)) {
    return absl::OkStatus();
  }
  return Error(Reason::kIoFailed,
               "the download needs {} but the disk of {} has {} free; free some space, or set "
               "HF_HUB_CACHE for the daemon to a folder on another disk",
               FormatBytes(bytes), cache_.string(),
               FormatBytes(static_cast<int64_t>(space.available)));
}

absl::StatusOr<UniqueFd> RepoCache::Lock(const RepoFile& file, const Cancellation& cancellation,
                                         const std::function<void()>& while_waiting) const {
  const fs::path path = cache_ / ".locks" / folder_.filename() / (file.hash + ".lock");
  RETURN_IF_ERROR(MakeFolder(path.parent_path()));
  while (true) {
    RETURN_IF_ERROR(cancellation.Check());
    UniqueFd fd(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, kLockMode));
    if (!fd.valid()) return FileError("open", path, errno);
    if (flock(fd.get(), LOCK_EX | LOCK_NB) == 0) {
      // Some releases of Python's filelock delete the file as they let go of it.
      if (!IsSameFile(fd.get(), path)) continue;
      fchmod(fd.get(), kLockMode);  // undoes the umask; fails harmlessly on another user's file
      return fd;
    }
    if (errno != EWOULDBLOCK && errno != EINTR) return FileError("lock", path, errno);
    while_waiting();
    SleepUnlessCancelled(kCancelPollInterval, cancellation);
  }
}

absl::Status RepoCache::Link(std::string_view commit, const RepoFile& file) const {
  const fs::path link = Snapshot(commit) / file.path;
  RETURN_IF_ERROR(MakeFolder(link.parent_path()));
  const fs::path target = Blob(file).lexically_relative(link.parent_path());
  const fs::path draft = Blob(file) += ".link";
  unlink(draft.c_str());
  if (symlink(target.c_str(), draft.c_str()) == 0) {
    if (rename(draft.c_str(), link.c_str()) == 0) return absl::OkStatus();
  } else if (errno == EPERM || errno == ENOTSUP || errno == ENOSYS) {
    // On a disk without links, such as an exFAT drive, the snapshot holds the file itself.
    if (rename(Blob(file).c_str(), link.c_str()) == 0) return absl::OkStatus();
  }
  return FileError("create", link, errno);
}

fs::path RepoCache::FetchRecord(std::string_view hash) const {
  return folder_ / kOurFolder / "fetched" / hash;
}

absl::Status RepoCache::MarkFetched(const RepoFile& file) const {
  return Store(FetchRecord(file.hash),
               fmt::format("{}{}", kFetchRecordFormat, StampOfFile(Blob(file)).value_or("begun")));
}

bool RepoCache::WasFetched(std::string_view hash) const {
  return SizeOfFile(FetchRecord(hash)).has_value();
}

std::set<std::string> RepoCache::FetchedStamps() const {
  std::set<std::string> stamps;
  for (const std::string& hash : NamesIn(FetchRecord(""))) {
    const std::string text = ReadFile(FetchRecord(hash), kKiB).value_or("");
    if (text.starts_with(kFetchRecordFormat)) stamps.insert(text.substr(kFetchRecordFormat.size()));
  }
  return stamps;
}

bool RepoCache::WasPulled(std::string_view commit) const {
  return SizeOfFile(folder_ / kOurFolder / "trees" / fmt::format("{}.json", commit)).has_value();
}

std::vector<fs::path> RepoCache::RecordsOf(std::string_view commit) const {
  std::vector<fs::path> records = {folder_ / ".no_exist" / commit};
  for (const fs::path& base : {folder_, folder_ / kOurFolder}) {
    for (const fs::path& ref : RefsIn(base / "refs")) {
      if (WithoutOuterSpace(ReadFile(ref, kKiB).value_or("")) == commit) records.push_back(ref);
    }
    records.push_back(base / "trees" / fmt::format("{}.json", commit));
  }
  return records;
}

}  // namespace anelmd
