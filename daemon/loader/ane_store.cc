#include "daemon/loader/ane_store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <vector>

namespace anelmd {
namespace {

namespace fs = std::filesystem;

// Its time is that of the root's last use.
constexpr std::string_view kLockFile = "lock";
constexpr std::string_view kFormFile = "form";
constexpr int64_t kMaxFormFileBytes = 4096;
constexpr int kMaxUsersOfAKey = 16;

// FNV-1a, which unlike std::hash is the same in every build.
uint64_t Hash(std::string_view text) {
  uint64_t hash = 0xCBF29CE484222325U;
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001B3U;
  return hash;
}

std::string FormRecord(std::string_view system, ane::Form form) {
  return fmt::format("anelm form 1\n{}\n{}\n", system, ane::FormName(form));
}

std::vector<fs::path> Children(const fs::path& folder) {
  std::vector<fs::path> children;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    children.push_back(entry->path());
  }
  return children;
}

// Programs share their weights through hard links.
int64_t BytesIn(const fs::path& folder) {
  int64_t bytes = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    struct stat file = {};
    if (lstat(entry->path().c_str(), &file) == 0 && S_ISREG(file.st_mode) && file.st_nlink > 0) {
      bytes += file.st_size / static_cast<int64_t>(file.st_nlink);
    }
  }
  return bytes;
}

absl::Status MakePrivateFolder(const fs::path& folder) {
  if (mkdir(folder.c_str(), 0700) == 0 || errno == EEXIST) return absl::OkStatus();
  if (errno == ENOENT && folder.has_relative_path() && folder.has_parent_path()) {
    RETURN_IF_ERROR(MakePrivateFolder(folder.parent_path()));
    if (mkdir(folder.c_str(), 0700) == 0 || errno == EEXIST) return absl::OkStatus();
  }
  return FileError("create", folder, errno);
}

// Not valid if another holds the root, or has just deleted it.
absl::StatusOr<UniqueFd> TryLock(const fs::path& root) {
  const fs::path path = root / kLockFile;
  UniqueFd lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock.valid()) return FileError("open", path, errno);
  struct stat file = {};
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 || fstat(lock.get(), &file) != 0 ||
      file.st_nlink == 0) {
    lock.Reset();
  }
  return lock;
}

}  // namespace

void ProgramRoot::Discard(std::string_view prefix) const {
  for (const fs::path& child : Children(path_)) {
    const std::string name = child.filename().string();
    std::error_code ignored;
    if (name.starts_with(prefix) && name != kLockFile) fs::remove_all(child, ignored);
  }
}

std::optional<ane::Form> ProgramRoot::RecallForm(std::string_view system) const {
  const absl::StatusOr<std::string> record = ReadFile(path_ / kFormFile, kMaxFormFileBytes);
  for (const ane::Form form : {ane::Form::kLean, ane::Form::kConservative}) {
    if (record.ok() && *record == FormRecord(system, form)) return form;
  }
  return std::nullopt;
}

void ProgramRoot::RememberForm(std::string_view system, ane::Form form) const {
  WriteFileAtomically(path_ / kFormFile, FormRecord(system, form)).IgnoreError();
}

absl::StatusOr<std::shared_ptr<const ProgramRoot>> ProgramStore::Open(std::string_view key,
                                                                      int64_t bytes) const {
  for (int user = 0; user < kMaxUsersOfAKey; ++user) {
    fs::path root = folder_ / fmt::format("{:016x}-{}", Hash(key), user);
    RETURN_IF_ERROR(MakePrivateFolder(root));
    ASSIGN_OR_RETURN(UniqueFd lock, TryLock(root));
    if (!lock.valid()) continue;
    futimens(lock.get(), nullptr);
    Trim(root, bytes);
    return std::make_shared<const ProgramRoot>(std::move(root), std::move(lock));
  }
  return Error(Reason::kIoFailed,
               "cannot lock a folder in {}; give this daemon its own --state-dir",
               folder_.string());
}

void ProgramStore::Trim(const fs::path& growing, int64_t bytes) const {
  struct Root {
    fs::file_time_type used;
    int64_t bytes;
    fs::path path;
  };
  std::vector<Root> others;
  int64_t total = std::max(bytes, BytesIn(growing));
  for (const fs::path& path : Children(folder_)) {
    if (path == growing) continue;
    std::error_code ignored;
    others.push_back({fs::last_write_time(path / kLockFile, ignored), BytesIn(path), path});
    total += others.back().bytes;
  }
  std::ranges::sort(others, {}, &Root::used);
  for (const Root& root : others) {
    if (total <= max_bytes_) break;
    const absl::StatusOr<UniqueFd> lock = TryLock(root.path);
    if (!lock.ok() || !lock->valid()) continue;
    std::error_code ignored;
    fs::remove_all(root.path, ignored);
    total -= root.bytes;
  }
}

}  // namespace anelmd
