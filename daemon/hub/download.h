#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "daemon/base/cancel.h"
#include "daemon/base/progress.h"
#include "daemon/base/status.h"
#include "daemon/hub/cache.h"
#include "daemon/hub/download_quota.h"
#include "daemon/hub/listing.h"
#include "daemon/hub/remote.h"

namespace anelmd {

// Fills one snapshot with files from the Hub. A blob appears only once its hash is right, and
// what has come of it is kept for the next run. Not thread-safe. Its arguments must outlive it.
class Downloader {
 public:
  // `quota` may be null.
  Downloader(RemoteRepo& remote, const RepoCache& cache, std::string commit,
             const DownloadQuota* quota, const Cancellation& cancellation);

  // Fetches those of `files` that the snapshot lacks or has at the wrong size, once the disk and
  // the quota are known to have room. `progress`, which may be empty, counts their bytes and never
  // goes back.
  absl::Status Fetch(std::span<const RepoFile> files, const ProgressCallback& progress);

 private:
  class Meter;

  absl::Status FetchOne(const RepoFile& file, Meter& meter);
  absl::Status DownloadBlob(const RepoFile& file, Meter& meter);
  [[nodiscard]] bool InSnapshot(const RepoFile& file) const;
  [[nodiscard]] bool HasBlob(const RepoFile& file) const;
  [[nodiscard]] int64_t PartialBytes(const RepoFile& file) const;

  RemoteRepo& remote_;
  const RepoCache& cache_;
  std::string commit_;
  const DownloadQuota* quota_;
  const Cancellation& cancellation_;
};

}  // namespace anelmd
