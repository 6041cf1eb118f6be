#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/base/cancel.h"
#include "daemon/base/files.h"
#include "daemon/base/status.h"
#include "daemon/hub/listing.h"

namespace anelmd {

// The size of a regular file, following links.
std::optional<int64_t> SizeOfFile(const std::filesystem::path& path);

// A regular file's size and time, following links, as text that changes when it is written.
std::optional<std::string> StampOfFile(const std::filesystem::path& path);

// The names in a folder, sorted. Empty if it cannot be read.
std::vector<std::string> NamesIn(const std::filesystem::path& folder);

// One repository's part of Hugging Face's cache, laid out as huggingface_hub lays it out:
//
//   .locks/models--OWNER--NAME/HASH.lock
//   models--OWNER--NAME/blobs/HASH             a file's bytes; HASH.incomplete while they come
//                       snapshots/COMMIT/PATH  a relative link to the blob
//                       refs/REVISION          a commit, with no newline
//                       .no_exist/COMMIT/PATH  says that the commit has no such file
//                       trees/COMMIT.json      the commit's listing
//                       .anelm/{refs,trees}/   our own, which huggingface_hub ignores
//                       .anelm/fetched/HASH    says that we downloaded the blob, and its stamp
//
// Every change is atomic, so threads and processes may share it. Arguments must be safe in paths.
class RepoCache {
 public:
  RepoCache(std::filesystem::path cache, std::string_view repo_id);

  // The ids that the cache's folders stand for, not checked.
  static std::vector<std::string> RepoIds(const std::filesystem::path& cache);

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  [[nodiscard]] std::filesystem::path Blob(const RepoFile& file) const;
  [[nodiscard]] std::filesystem::path PartialBlob(const RepoFile& file) const;
  [[nodiscard]] std::filesystem::path Snapshot(std::string_view commit) const;

  [[nodiscard]] std::vector<std::string> Revisions() const;
  [[nodiscard]] std::vector<std::string> Commits() const;

  // The commits that `revision` may stand for, best first: the shared ref, then the one that we
  // last wrote, since huggingface_hub moves the shared ref before it downloads.
  [[nodiscard]] std::vector<std::string> CommitsOf(std::string_view revision) const;
  absl::Status WriteRef(std::string_view revision, std::string_view commit) const;

  // Ours is stored apart: given a listing in trees/, huggingface_hub refuses to open offline a
  // snapshot that lacks any file, even a README.
  [[nodiscard]] std::optional<Listing> ReadListing(std::string_view commit) const;
  absl::Status WriteListing(std::string_view commit, const Listing& listing) const;

  [[nodiscard]] bool IsMarkedAbsent(std::string_view commit, std::string_view path) const;
  absl::Status MarkAbsent(std::string_view commit, std::string_view path) const;

  // Makes the folder for blobs. IO_FAILED unless its disk has room for `bytes` more.
  absl::Status MakeRoom(int64_t bytes) const;

  // Waits for the right to write a blob, which lasts until the descriptor is closed.
  absl::StatusOr<UniqueFd> Lock(const RepoFile& file, const Cancellation& cancellation,
                                const std::function<void()>& while_waiting) const;

  // Points the snapshot's file at its blob. The caller holds the blob's lock.
  absl::Status Link(std::string_view commit, const RepoFile& file) const;

  // Notes that we download a blob: before, and again once it is whole. The caller holds its lock.
  absl::Status MarkFetched(const RepoFile& file) const;
  [[nodiscard]] std::filesystem::path FetchRecord(std::string_view hash) const;
  [[nodiscard]] bool WasFetched(std::string_view hash) const;
  // Those of the blobs as we left them. One that another tool has fetched anew has another.
  [[nodiscard]] std::set<std::string> FetchedStamps() const;
  [[nodiscard]] bool WasPulled(std::string_view commit) const;

  // The refs to a commit, and its listings and marks. Some may not exist.
  [[nodiscard]] std::vector<std::filesystem::path> RecordsOf(std::string_view commit) const;

 private:
  std::filesystem::path cache_;
  std::filesystem::path folder_;
};

}  // namespace anelmd
