#include "daemon/store/private_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

namespace anelmd {

absl::StatusOr<UniqueFd> OpenPrivateFile(const std::filesystem::path& path) {
  const std::filesystem::path folder = path.parent_path();
  std::error_code ignored;  // mkdir() then says what is wrong
  std::filesystem::create_directories(folder.parent_path(), ignored);
  if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST)
    return FileError("create", folder, errno);
  UniqueFd fd(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!fd.valid()) return FileError("open", path, errno);
  // A copy from a backup may have come back with a wider mode.
  if (fchmod(fd.get(), 0600) != 0) return FileError("protect", path, errno);
  return fd;
}

}  // namespace anelmd
