#include "daemon/platform/file_stamp.h"

#include <fmt/core.h>
#include <sys/stat.h>

namespace anelmd {

std::string FileStamp(const std::filesystem::path& path) {
  struct stat file = {};
  if (stat(path.c_str(), &file) != 0) return "";
#ifdef __APPLE__
  const timespec modified = file.st_mtimespec;
  const timespec changed = file.st_ctimespec;
#else
  const timespec modified = file.st_mtim;
  const timespec changed = file.st_ctim;
#endif
  // The device's number is left out, since it may differ after a restart.
  return fmt::format("{} {} {}.{:09} {}.{:09}", file.st_ino, file.st_size, modified.tv_sec,
                     modified.tv_nsec, changed.tv_sec, changed.tv_nsec);
}

}  // namespace anelmd
