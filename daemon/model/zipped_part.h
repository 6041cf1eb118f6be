#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>

#include "daemon/base/cancel.h"
#include "daemon/base/status.h"

// A bundle's part in a zip file, with or without the part's own folder at its top. One that has a
// link, a name that leads outside, or far more content than weights could pack to, is MODEL_CORRUPT
// before anything is written. Private to this folder.
namespace anelmd {

inline constexpr size_t kMaxPartEntries = 4096;

absl::StatusOr<int64_t> UnzippedBytes(const std::filesystem::path& zip);

// `folder` must not exist. After a failure it may hold some of the files.
absl::Status Unzip(const std::filesystem::path& zip, const std::filesystem::path& folder,
                   const Cancellation& cancellation);

}  // namespace anelmd
