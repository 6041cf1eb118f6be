#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/hub/listing.h"

// Which of a repository's files are the parts of a Core ML bundle. It may hold each in several
// forms, and only one is wanted.
namespace anelmd {

bool ListsBundle(const Listing& listing);

// The files of the parts that the meta.yaml in `folder` calls for.
absl::StatusOr<std::vector<RepoFile>> PartFiles(const Listing& listing,
                                                const std::filesystem::path& folder);

// The same, of those that are in the folder, as paths within it.
std::vector<std::string> PartFilesIn(const std::filesystem::path& folder);

// What a snapshot lacks of its parts, or has at the wrong size.
std::optional<std::string> MissingFromParts(const std::optional<Listing>& listing,
                                            const std::filesystem::path& folder);

}  // namespace anelmd
