#pragma once

#include <filesystem>

#include "daemon/base/files.h"

namespace anelmd {

// Opens a file for reading and writing, and sees that only the daemon's user can read it. Creates
// it if need be, and its folder too.
absl::StatusOr<UniqueFd> OpenPrivateFile(const std::filesystem::path& path);

}  // namespace anelmd
