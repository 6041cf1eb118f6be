#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

// Recent releases of huggingface_hub keep a large file once for the whole cache, as blobs/XX/HASH.
// A repository's blob is then a link to it, and HASH.refs lists such links.
namespace anelmd {

// Whether `path` lies in `cache` with no link on the way. It may itself be one.
bool LiesInside(const std::filesystem::path& cache, const std::filesystem::path& path);

// Where a link leads in one step, by its text alone. Nothing for any other file.
std::optional<std::filesystem::path> LinkTarget(const std::filesystem::path& link);

// Deletes `payload` if it is in that store and no listed link is left. Returns the bytes freed.
// In any doubt it keeps the file, as huggingface_hub does.
int64_t SweepSharedBlob(const std::filesystem::path& cache, const std::filesystem::path& payload);

}  // namespace anelmd
