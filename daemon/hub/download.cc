#include "daemon/hub/download.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "daemon/base/files.h"
#include "daemon/base/units.h"
#include "daemon/hub/digest.h"
#include "daemon/hub/names.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

// Progress is reported when either has passed.
constexpr std::chrono::milliseconds kReportInterval{100};
constexpr int64_t kReportSteps = 100;

// Begins the hash that names a file's blob.
Digest BlobHash(const RepoFile& file) {
  const bool git = IsSha1(file.hash);
  Digest hash(git ? EVP_sha1() : EVP_sha256());
  if (git) hash.Add(fmt::format("blob {}", file.size) + '\0');
  return hash;
}

// Deletes a blob that has the right size and the wrong content. The caller holds its lock.
absl::Status DiscardIfDamaged(const RepoFile& file, const fs::path& blob,
                              const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(const auto source, OpenFile(blob));
  Digest hash = BlobHash(file);
  std::string buffer;
  for (int64_t offset = 0; offset < file.size; offset += kMiB) {
    RETURN_IF_ERROR(cancellation.Check());
    buffer.resize(std::min(kMiB, file.size - offset));
    RETURN_IF_ERROR(source->ReadAt(offset, std::as_writable_bytes(std::span(buffer))));
    hash.Add(buffer);
  }
  if (hash.Finish() == file.hash || unlink(blob.c_str()) == 0) return absl::OkStatus();
  return FileError("delete", blob, errno);
}

// A blob on its way, hashed as it is written. The caller holds the blob's lock.
class PartialBlob final : public BodySink {
 public:
  PartialBlob(const RepoFile& file, fs::path path, std::function<void(int64_t)> on_growth)
      : file_(file),
        path_(std::move(path)),
        on_growth_(std::move(on_growth)),
        hash_(BlobHash(file)) {}

  // Takes up what an earlier run left.
  absl::Status Open(const Cancellation& cancellation) {
    fd_.Reset(open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666));
    if (!fd_.valid()) return FileError("create", path_, errno);
    if (SizeOfFile(path_) > file_.size) return Clear();
    std::vector<char> buffer(kMiB);
    while (true) {
      RETURN_IF_ERROR(cancellation.Check());
      const ssize_t count = pread(fd_.get(), buffer.data(), buffer.size(), size_);
      if (count == 0) return absl::OkStatus();
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) return FileError("read", path_, errno);
      hash_.Add({buffer.data(), static_cast<size_t>(count)});
      size_ += count;
    }
  }

  [[nodiscard]] int64_t size() const override { return size_; }
  [[nodiscard]] int64_t received() const { return received_; }

  absl::Status Append(std::string_view bytes) override {
    if (std::ssize(bytes) > file_.size - size_) return Discard("is longer than the Hub lists it");
    RETURN_IF_ERROR(WriteAll(fd_.get(), bytes, path_));
    hash_.Add(bytes);
    size_ += std::ssize(bytes);
    received_ += std::ssize(bytes);
    on_growth_(size_);
    return absl::OkStatus();
  }

  absl::Status Clear() override {
    if (ftruncate(fd_.get(), 0) != 0) return FileError("write", path_, errno);
    hash_ = BlobHash(file_);
    size_ = 0;
    return absl::OkStatus();
  }

  // Becomes `blob` if its hash is right. Otherwise it is deleted, with MODEL_CORRUPT.
  absl::Status Finish(const fs::path& blob) {
    if (hash_.Finish() != file_.hash) return Discard("does not match its checksum");
    if (fsync(fd_.get()) != 0 || rename(path_.c_str(), blob.c_str()) != 0) {
      return FileError("write", blob, errno);
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Discard(std::string_view problem) {
    unlink(path_.c_str());
    return Error(Reason::kModelCorrupt,
                 "the download {} and was deleted; try again, and if it recurs check any proxy or "
                 "mirror",
                 problem);
  }

  const RepoFile& file_;
  fs::path path_;
  std::function<void(int64_t)> on_growth_;
  Digest hash_;
  UniqueFd fd_;
  int64_t size_ = 0;
  int64_t received_ = 0;  // in this run
};

}  // namespace

// Turns positions in one file after another into progress over all of them, at a bounded rate.
class Downloader::Meter {
 public:
  Meter(const ProgressCallback& callback, int64_t total)
      : callback_(callback), progress_{.total = total} {}

  void Begin(const RepoFile& file, int64_t position) {
    start_ = end_;
    end_ += file.size;
    progress_.item = file.path;
    Report(start_ + position);
  }

  void Reach(int64_t position) {
    const int64_t done = start_ + position;
    if (done <= progress_.done) return;
    if (done == end_ || done - progress_.done >= progress_.total / kReportSteps ||
        Clock::now() - reported_at_ >= kReportInterval) {
      Report(done);
    }
  }

 private:
  void Report(int64_t done) {
    progress_.done = done;
    reported_at_ = Clock::now();
    if (callback_) callback_(progress_);
  }

  const ProgressCallback& callback_;
  Progress progress_;
  int64_t start_ = 0;  // the span of the file in hand within the total
  int64_t end_ = 0;
  Clock::time_point reported_at_;
};

Downloader::Downloader(RemoteRepo& remote, const RepoCache& cache, std::string commit,
                       const DownloadQuota* quota, const Cancellation& cancellation)
    : remote_(remote),
      cache_(cache),
      commit_(std::move(commit)),
      quota_(quota),
      cancellation_(cancellation) {}

absl::Status Downloader::Fetch(std::span<const RepoFile> files, const ProgressCallback& progress) {
  std::vector<RepoFile> to_download;
  std::vector<RepoFile> to_link;
  std::set<std::string> hashes;
  int64_t total = 0;
  int64_t partial = 0;
  for (const RepoFile& file : files) {
    if (InSnapshot(file)) continue;
    if (file.hash.empty()) return remote_.GatedError();
    if (HasBlob(file) || !hashes.insert(file.hash).second) {
      to_link.push_back(file);
    } else {
      to_download.push_back(file);
      total += file.size;
      partial += PartialBytes(file);
    }
  }
  if (!to_download.empty()) {
    if (quota_ != nullptr) RETURN_IF_ERROR(quota_->Check(total - partial));
    RETURN_IF_ERROR(cache_.MakeRoom(total - partial));
  }

  Meter meter(progress, total);
  for (const RepoFile& file : to_download) {
    meter.Begin(file, PartialBytes(file));
    RETURN_IF_ERROR(WithContext(FetchOne(file, meter), file.path));
    meter.Reach(file.size);
  }
  const ProgressCallback nobody;
  Meter unwatched(nobody, 0);
  for (const RepoFile& file : to_link) {
    RETURN_IF_ERROR(WithContext(FetchOne(file, unwatched), file.path));
  }
  return absl::OkStatus();
}

absl::Status Downloader::FetchOne(const RepoFile& file, Meter& meter) {
  // While another pull has the lock, its progress is ours.
  ASSIGN_OR_RETURN(const UniqueFd lock,
                   cache_.Lock(file, cancellation_, [&] { meter.Reach(PartialBytes(file)); }));
  if (InSnapshot(file)) return absl::OkStatus();
  // Whoever deletes a damaged file from a snapshot deletes only a link to it.
  if (HasBlob(file)) RETURN_IF_ERROR(DiscardIfDamaged(file, cache_.Blob(file), cancellation_));
  if (!HasBlob(file)) {
    const bool resumed = PartialBytes(file) > 0;
    absl::Status status = DownloadBlob(file, meter);
    // The fault may lie in what an earlier run left, which is now gone.
    if (resumed && ReasonOf(status) == Reason::kModelCorrupt) status = DownloadBlob(file, meter);
    RETURN_IF_ERROR(status);
  }
  return cache_.Link(commit_, file);
}

absl::Status Downloader::DownloadBlob(const RepoFile& file, Meter& meter) {
  PartialBlob blob(file, cache_.PartialBlob(file), [&](int64_t size) { meter.Reach(size); });
  RETURN_IF_ERROR(cache_.MarkFetched(file));
  RETURN_IF_ERROR(blob.Open(cancellation_));
  absl::Status status = remote_.Download(commit_, file, blob);
  if (quota_ != nullptr) status.Update(quota_->Add(blob.received()));
  RETURN_IF_ERROR(status);
  RETURN_IF_ERROR(blob.Finish(cache_.Blob(file)));
  return cache_.MarkFetched(file);
}

bool Downloader::InSnapshot(const RepoFile& file) const {
  return SizeOfFile(cache_.Snapshot(commit_) / file.path) == file.size;
}

bool Downloader::HasBlob(const RepoFile& file) const {
  return SizeOfFile(cache_.Blob(file)) == file.size;
}

int64_t Downloader::PartialBytes(const RepoFile& file) const {
  const int64_t bytes = SizeOfFile(cache_.PartialBlob(file)).value_or(0);
  return bytes <= file.size ? bytes : 0;
}

}  // namespace anelmd
