#include "daemon/hub/identity.h"

#include <algorithm>

#include "daemon/base/files.h"
#include "daemon/hub/digest.h"
#include "daemon/hub/model_files.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kWholeFileBytes = 16 * kMiB;
constexpr int64_t kHeadBytes = kMiB;
constexpr int64_t kSamples = 1024;
constexpr int64_t kSampleBytes = 4 * kKiB;

absl::Status AddRange(const ByteSource& file, int64_t begin, int64_t end, Digest& digest) {
  std::string buffer;
  for (int64_t offset = begin; offset < end; offset += kMiB) {
    buffer.resize(std::min(kMiB, end - offset));
    RETURN_IF_ERROR(file.ReadAt(offset, std::as_writable_bytes(std::span(buffer))));
    digest.Add(buffer);
  }
  return absl::OkStatus();
}

absl::Status AddFile(const fs::path& path, Digest& digest) {
  ASSIGN_OR_RETURN(const auto file, OpenFile(path));
  const int64_t size = file->size();
  digest.Add(fmt::format("{} {}\n", path.filename().string(), size));
  if (size <= kWholeFileBytes || path.extension() == ".json") {
    return AddRange(*file, 0, size, digest);
  }
  RETURN_IF_ERROR(AddRange(*file, 0, kHeadBytes, digest));
  for (int64_t sample = 0; sample < kSamples; ++sample) {
    const int64_t end = size - sample * ((size - kHeadBytes) / kSamples);
    RETURN_IF_ERROR(AddRange(*file, end - kSampleBytes, end, digest));
  }
  return absl::OkStatus();
}

}  // namespace

std::string IdentityOf(const ModelLocation& location) {
  std::string identity = location.folder.string();
  if (!location.revision.empty()) return identity;
  for (const fs::path& path : FilesInUse(location.folder)) {
    if (const auto stamp = StampOfFile(path)) {
      identity += fmt::format("\n{} {}", path.filename().string(), *stamp);
    }
  }
  return identity;
}

absl::StatusOr<std::string> FingerprintOf(const fs::path& folder) {
  Digest digest(EVP_sha256());
  for (const fs::path& path : FilesInUse(folder)) {
    if (SizeOfFile(path).has_value()) RETURN_IF_ERROR(AddFile(path, digest));
  }
  return digest.Finish();
}

}  // namespace anelmd
