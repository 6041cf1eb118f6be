#include "daemon/store/snapshot_folder.h"

#include <fcntl.h>

#include <algorithm>
#include <utility>

#include "daemon/store/private_files.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".kv";

}  // namespace

SnapshotFolder::SnapshotFolder(fs::path folder, int64_t budget_bytes,
                               const std::set<std::string>& sessions)
    : folder_(std::move(folder)), budget_(budget_bytes) {
  const absl::MutexLock lock(&mutex_);
  std::error_code error;
  for (fs::directory_iterator file(folder_, error); !error && file != fs::directory_iterator();
       file.increment(error)) {
    std::error_code failed;
    const auto bytes = static_cast<int64_t>(file->file_size(failed));
    if (failed || file->path().extension() != kExtension) continue;
    const std::string session = file->path().stem().string();
    if (sessions.contains(session)) {
      files_[session] = {bytes, file->last_write_time(failed)};
      used_ += bytes;
    } else {
      fs::remove(file->path(), failed);
    }
  }
  Shrink("");
}

fs::path SnapshotFolder::PathOf(const std::string& session) const {
  return folder_ / (session + std::string(kExtension));
}

std::optional<SnapshotFile> SnapshotFolder::Find(const std::string& session,
                                                 std::string_view fingerprint) {
  UniqueFd fd(open(PathOf(session).c_str(), O_RDWR | O_CLOEXEC));
  if (!fd.valid()) return std::nullopt;
  return SnapshotFile(std::move(fd), PathOf(session), fingerprint);
}

absl::StatusOr<SnapshotFile> SnapshotFolder::FindOrCreate(const std::string& session,
                                                          std::string_view fingerprint) {
  ASSIGN_OR_RETURN(UniqueFd fd, OpenPrivateFile(PathOf(session)));
  return SnapshotFile(std::move(fd), PathOf(session), fingerprint);
}

bool SnapshotFolder::Reserve(const std::string& session, int64_t bytes) {
  if (bytes > budget_) return false;
  const absl::MutexLock lock(&mutex_);
  used_ += bytes - std::exchange(files_[session], {bytes, fs::file_time_type::clock::now()}).bytes;
  Shrink(session);
  return true;
}

void SnapshotFolder::Remove(const std::string& session) {
  const absl::MutexLock lock(&mutex_);
  Drop(session);
}

void SnapshotFolder::Drop(const std::string& session) {
  std::error_code ignored;
  fs::remove(PathOf(session), ignored);
  if (const auto node = files_.extract(session)) used_ -= node.mapped().bytes;
}

void SnapshotFolder::Shrink(const std::string& spared) {
  while (used_ > budget_) {
    const std::string oldest = std::ranges::min_element(files_, {}, [&](const auto& file) {
                                 return std::pair(file.first == spared, file.second.written);
                               })->first;
    Drop(oldest);
  }
}

}  // namespace anelmd
