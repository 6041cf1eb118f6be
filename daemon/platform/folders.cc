#include "daemon/platform/folders.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace anelmd {

namespace fs = std::filesystem;

absl::Status MakeFolders(const fs::path& folder, mode_t mode) {
  fs::path partial;
  for (const fs::path& part : folder) {
    partial /= part;
    if (access(partial.c_str(), F_OK) == 0) continue;
    if (mkdir(partial.c_str(), mode) == 0) {
      chmod(partial.c_str(), mode);
    } else if (errno != EEXIST) {
      return FileError("create", partial, errno);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<UniqueFd> LockStateFolder(const fs::path& folder) {
  RETURN_IF_ERROR(MakeFolders(folder, 0700));
  const fs::path path = folder / "lock";
  UniqueFd lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!lock.valid()) return FileError("open", path, errno);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno != EWOULDBLOCK) return FileError("lock", path, errno);
  return Error(Reason::kIoFailed,
               "another daemon is using the state folder {}; stop it, or choose another folder "
               "with --state-dir",
               folder.string());
}

}  // namespace anelmd
