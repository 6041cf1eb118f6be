#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/hub/cache.h"
#include "daemon/hub/listing.h"

// Which of a repository's GGUF files a name means, and whether they are here.
namespace anelmd {

// The path of each GGUF model's first or only file, sorted. Vision projectors are left out.
std::vector<std::string> GgufModelsIn(const Listing& listing);
std::vector<std::string> GgufModelsIn(const std::filesystem::path& snapshot);

// For messages: some quantisations' or files' names, each of which chooses one of `models`.
std::string DescribeChoices(const std::vector<std::string>& models);

// `choice` is a file's path, or a quantisation's name in any case. MODEL_NOT_FOUND or
// INVALID_REQUEST, with what would do, unless it means exactly one of `models`.
absl::StatusOr<std::string> ChooseGguf(const std::vector<std::string>& models,
                                       std::string_view choice);

// The files to download for a choice, the first part first. MODEL_UNSUPPORTED if their names
// show a quantisation that we lack.
absl::StatusOr<std::vector<RepoFile>> GgufFilesFor(const Listing& listing, std::string_view choice);

// The path in the snapshot of what `choice` means at this commit, if all its parts are whole.
std::optional<std::string> FindWholeGguf(const RepoCache& cache, std::string_view commit,
                                         std::string_view choice);

}  // namespace anelmd
