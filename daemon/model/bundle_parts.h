#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/base/cancel.h"
#include "daemon/base/status.h"
#include "daemon/model/bundle_meta.h"

// The Core ML models that make up a bundle. Each part is an .mlmodelc or .mlpackage folder, or a
// zip file of one.
namespace anelmd {

// Whether a path within a repository or folder is, or lies in, a part at its top.
bool IsInPart(std::string_view path);

// Whether a folder is meant as a bundle. It may still be a broken one.
bool IsBundle(const std::filesystem::path& folder);

// The parts' names in the order that they run. `exists` tells whether the bundle has a file or
// folder of some name. MODEL_CORRUPT names a missing part.
absl::StatusOr<std::vector<std::string>> ResolveParts(
    const BundleMeta& meta, const std::function<bool(const std::string&)>& exists);
absl::StatusOr<std::vector<std::string>> ResolveParts(const BundleMeta& meta,
                                                      const std::filesystem::path& folder);

// A zip file itself, or the files under a folder, sorted. Links to files are kept, as the Hub's
// cache is made of them, and links to folders are refused.
absl::StatusOr<std::vector<std::filesystem::path>> FilesOfPart(const std::filesystem::path& part);

// Its size once unzipped. Refuses a part that a failed download has left.
absl::StatusOr<int64_t> MeasurePart(const std::filesystem::path& part);

// The part as a plain folder, which is what Core ML reads: itself if it is one, and otherwise a
// copy in `scratch`, which is made once and appears only when it is whole.
absl::StatusOr<std::filesystem::path> UnpackPart(const std::filesystem::path& part,
                                                 const std::filesystem::path& scratch,
                                                 const Cancellation& cancellation);

}  // namespace anelmd
