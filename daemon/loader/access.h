#pragma once

#include <filesystem>
#include <string_view>

#include "daemon/base/caller.h"
#include "daemon/base/status.h"
#include "daemon/config/settings.h"

// What callers who are not admins may do with models. The daemon opens files with its own rights.
namespace anelmd {

// The path to open for a folder that such a caller names. PERMISSION_DENIED, in the same words
// whether or not it exists, unless it and its model's files lie under one of the model folders.
absl::StatusOr<std::filesystem::path> AdmitFolder(const AccessSettings& access,
                                                  const std::filesystem::path& path);

absl::Status CheckMayDownload(const AccessSettings& access, const Caller& caller,
                              std::string_view model);

}  // namespace anelmd
