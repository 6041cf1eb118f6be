#pragma once

#include <sys/types.h>

#include <filesystem>

#include "daemon/base/files.h"
#include "daemon/base/status.h"

namespace anelmd {

// Makes the missing parts of a path with exactly `mode`, whatever the umask.
absl::Status MakeFolders(const std::filesystem::path& folder, mode_t mode);

// Makes the folder, private, if it is missing, and keeps other daemons out of it until the
// descriptor is closed or the process ends. A file `lock` stays behind in it.
absl::StatusOr<UniqueFd> LockStateFolder(const std::filesystem::path& folder);

}  // namespace anelmd
