#include "daemon/backend/cpu/weight_cache.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <vector>

#include "daemon/base/files.h"
#include "daemon/base/out_of_memory.h"
#include "daemon/base/units.h"
#include "daemon/platform/file_stamp.h"

namespace anelmd::cpu {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDraftSuffix = ".draft";
// Writing takes a core, which the first token needs more.
constexpr absl::Duration kHeadStart = absl::Milliseconds(500);
// Transcripts share the disk, and matter more.
constexpr int64_t kSpareDiskBytes = 512 * kMiB;

std::vector<fs::path> FilesEndingWith(const fs::path& folder, const char* suffix) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().extension() == suffix) files.push_back(entry->path());
  }
  return files;
}

// A model that has the file mapped goes on working.
void Delete(const fs::path& path) {
  std::error_code ignored;
  fs::remove(path, ignored);
}

absl::Status MakePrivateFolder(const fs::path& folder) {
  if (std::error_code ignored; folder.has_relative_path() && !fs::exists(folder, ignored)) {
    RETURN_IF_ERROR(MakePrivateFolder(folder.parent_path()));
    if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) {
      return FileError("create", folder, errno);
    }
  }
  return absl::OkStatus();
}

}  // namespace

WeightCache::WeightCache(fs::path folder, int64_t max_bytes)
    : folder_(std::move(folder)), max_bytes_(max_bytes) {
  TrimTo(max_bytes_);
}

template <typename Filter>
void WeightCache::FinishWrites(const Filter& wanted) {
  const std::lock_guard lock(writes_mutex_);
  writes_.remove_if([&wanted](Write& write) {
    if (!write.done && !wanted(write)) return false;
    write.hurry.Notify();
    return true;
  });
}

void WeightCache::Flush() {
  FinishWrites([](const Write& /*write*/) { return true; });
}

std::optional<PackedBytes> WeightCache::Find(const WeightKey& key, size_t bytes, ThreadPool& pool) {
  const std::string name = WeightFileName(key);
  // The memory of a model that is gone counts as free, and this load may be about to take it.
  FinishWrites([&name](const Write& write) { return write.name == name || write.model.expired(); });
  const fs::path path = folder_ / name;
  std::error_code ignored;
  if (!fs::exists(path, ignored)) return std::nullopt;
  absl::StatusOr<MappedFile> mapped = MapWeightFile(path, key, bytes, pool);
  if (!mapped.ok()) {
    spdlog::warn("packing the weights again: {}", MessageOf(mapped.status()));
    Delete(path);
    return std::nullopt;
  }
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  const auto file = std::make_shared<const MappedFile>(*std::move(mapped));
  return PackedBytes{file->bytes(), file};
}

void WeightCache::Store(const WeightKey& key, const PackedBytes& weights,
                        const std::weak_ptr<const void>& model) {
  if (max_bytes_ == 0) return;
  const std::lock_guard lock(writes_mutex_);
  Write& write = writes_.emplace_back();
  write.name = WeightFileName(key);
  write.model = model;
  absl::StatusOr<Thread> thread = Thread::Start("anelm-cache", [this, &write, key, weights] {
    write.hurry.WaitForNotificationWithTimeout(kHeadStart);
    const absl::Status status = CatchOutOfMemory([&] { return WriteNow(key, weights.bytes); });
    if (!status.ok()) spdlog::warn("the next load will pack again: {}", MessageOf(status));
    write.done = true;
  });
  if (thread.ok()) {
    write.thread = *std::move(thread);
  } else {
    writes_.pop_back();
  }
}

absl::Status WeightCache::WriteNow(const WeightKey& key, std::span<const std::byte> weights) {
  const std::lock_guard lock(disk_mutex_);
  const int64_t bytes = WeightFileBytes(key, weights.size());
  if (bytes > max_bytes_) {
    return Error(Reason::kLimitExceeded, "the weights take {}, but models.disk is {}; raise it",
                 FormatBytes(bytes), FormatBytes(max_bytes_));
  }
  RETURN_IF_ERROR(MakePrivateFolder(folder_));
  DropOrphans();
  TrimTo(max_bytes_ - bytes);
  const fs::path path = folder_ / WeightFileName(key);
  // If the space cannot be told, it is the largest number.
  if (std::error_code ignored;
      fs::space(folder_, ignored).available < static_cast<uintmax_t>(bytes + kSpareDiskBytes)) {
    return FileError("write", path, ENOSPC);
  }
  const fs::path draft = path.string() + kDraftSuffix;
  absl::Status status = WriteWeightFile(draft, key, weights);
  if (status.ok() && std::rename(draft.c_str(), path.c_str()) != 0) {
    status = FileError("write", path, errno);
  }
  if (!status.ok()) Delete(draft);
  // The model may have been deleted meanwhile.
  if (FileStamp(key.origin.path) != key.origin.stamp) Delete(path);
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return status;
}

void WeightCache::DropOrphans() {
  for (const fs::path& path : FilesEndingWith(folder_, kWeightFileSuffix)) {
    const std::optional<Origin> origin = ReadWeightFileOrigin(path);
    if (origin && FileStamp(origin->path) != origin->stamp) Delete(path);
  }
}

// A file's modification time is that of its last use.
void WeightCache::TrimTo(int64_t bytes) const {
  for (const fs::path& draft : FilesEndingWith(folder_, kDraftSuffix)) Delete(draft);
  std::vector<std::pair<fs::file_time_type, fs::path>> files;
  std::error_code error;
  for (const fs::path& path : FilesEndingWith(folder_, kWeightFileSuffix)) {
    files.emplace_back(fs::last_write_time(path, error), path);
  }
  std::ranges::sort(files, std::greater());
  for (const auto& [used, path] : files) {
    const uintmax_t size = fs::file_size(path, error);
    if (!error) bytes -= static_cast<int64_t>(size);
    if (bytes < 0) Delete(path);
  }
}

}  // namespace anelmd::cpu
