#pragma once

#include <cstdint>
#include <filesystem>

#include "daemon/base/status.h"
#include "daemon/hub/hub.h"
#include "daemon/hub/names.h"

namespace anelmd {

// As Hub::Remove().
absl::StatusOr<int64_t> RemoveFromCache(const std::filesystem::path& cache, const RepoName& name,
                                        bool force, const BeforeRemoval& before);

}  // namespace anelmd
