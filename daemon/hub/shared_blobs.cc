#include "daemon/hub/shared_blobs.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <sstream>
#include <string>

#include "daemon/base/files.h"
#include "daemon/base/units.h"
#include "daemon/hub/cache.h"
#include "daemon/hub/names.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

bool IsInStore(const fs::path& cache, const fs::path& payload) {
  const std::string hash = payload.filename().string();
  std::error_code error;
  return IsSha256(hash) && payload == cache / "blobs" / hash.substr(0, 2) / hash &&
         LiesInside(cache, payload) && fs::is_regular_file(fs::symlink_status(payload, error)) &&
         ReadFile(cache / "blobs/.huggingface-shared-blobs", kKiB).value_or("") == "1\n";
}

}  // namespace

bool LiesInside(const fs::path& cache, const fs::path& path) {
  const fs::path relative = path.lexically_relative(cache);
  if (!IsSafeRelativePath(relative.native())) return false;
  fs::path folder = cache;
  for (const fs::path& part : relative.parent_path()) {
    folder /= part;
    std::error_code error;
    if (!fs::is_directory(fs::symlink_status(folder, error))) return false;
  }
  return true;
}

std::optional<fs::path> LinkTarget(const fs::path& link) {
  std::error_code error;
  const fs::path target = fs::read_symlink(link, error);
  if (error) return std::nullopt;
  return (link.parent_path() / target).lexically_normal();
}

int64_t SweepSharedBlob(const fs::path& cache, const fs::path& payload) {
  if (!IsInStore(cache, payload)) return 0;
  const std::string lock_path = payload.string() + ".lock";
  const UniqueFd lock(open(lock_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
  if (!lock.valid() || flock(lock.get(), LOCK_EX | LOCK_NB) != 0) return 0;

  const std::string manifest = payload.string() + ".refs";
  const absl::StatusOr<std::string> listed = ReadFile(manifest, 16 * kMiB);
  if (!listed.ok()) return 0;
  std::istringstream lines(*listed);
  for (std::string line; std::getline(lines, line);) {
    std::error_code error;
    if (fs::equivalent(cache / line, payload, error)) return 0;
    // A link that we may not look at could be one.
    if (fs::symlink_status(cache / line, error).type() == fs::file_type::none) return 0;
  }
  const int64_t bytes = SizeOfFile(payload).value_or(0);
  if (unlink(payload.c_str()) != 0) return 0;
  unlink(manifest.c_str());
  return bytes;
}

}  // namespace anelmd
