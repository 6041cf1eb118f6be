#include "daemon/hub/bundle_files.h"

#include <algorithm>

#include "daemon/hub/cache.h"
#include "daemon/hub/model_files.h"
#include "daemon/model/bundle_parts.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

std::vector<RepoFile> FilesUnder(const Listing& listing, const std::string& part) {
  std::vector<RepoFile> files;
  for (auto next = listing.lower_bound(part);
       next != listing.end() && next->first.starts_with(part); ++next) {
    if (next->first == part || next->first[part.size()] == '/') files.push_back(next->second);
  }
  return files;
}

absl::StatusOr<std::vector<std::string>> PartsIn(const fs::path& folder) {
  ASSIGN_OR_RETURN(const BundleMeta meta, ReadBundleMeta(folder));
  return ResolveParts(meta, folder);
}

}  // namespace

bool ListsBundle(const Listing& listing) {
  return listing.contains(kBundleMetaFile) && !listing.contains(kWeightsFile) &&
         !listing.contains(kIndexFile) &&
         std::ranges::any_of(listing, [](const auto& entry) { return IsInPart(entry.first); });
}

absl::StatusOr<std::vector<RepoFile>> PartFiles(const Listing& listing, const fs::path& folder) {
  ASSIGN_OR_RETURN(const BundleMeta meta, ReadBundleMeta(folder));
  const auto listed = [&](const std::string& part) { return !FilesUnder(listing, part).empty(); };
  ASSIGN_OR_RETURN(const std::vector<std::string> parts, ResolveParts(meta, listed));
  std::vector<RepoFile> files;
  for (const std::string& part : parts) {
    const std::vector<RepoFile> more = FilesUnder(listing, part);
    files.insert(files.end(), more.begin(), more.end());
  }
  return files;
}

std::vector<std::string> PartFilesIn(const fs::path& folder) {
  std::vector<std::string> names;
  for (const std::string& part : PartsIn(folder).value_or(std::vector<std::string>())) {
    for (const fs::path& file : FilesOfPart(folder / part).value_or(std::vector{folder / part})) {
      names.push_back(file.lexically_relative(folder).string());
    }
  }
  return names;
}

std::optional<std::string> MissingFromParts(const std::optional<Listing>& listing,
                                            const fs::path& folder) {
  const char* const some_part = "a part that meta.yaml names";
  if (listing.has_value()) {
    const auto files = PartFiles(*listing, folder);
    if (!files.ok()) return some_part;
    for (const RepoFile& file : *files) {
      if (SizeOfFile(folder / file.path) != file.size) return file.path;
    }
    return std::nullopt;
  }
  // With no listing, the evidence is each part's largest file.
  const auto parts = PartsIn(folder);
  if (!parts.ok()) return some_part;
  for (const std::string& part : *parts) {
    const fs::path path = folder / part;
    if (!SizeOfFile(path) && !SizeOfFile(path / "weights/weight.bin") &&
        !SizeOfFile(path / "Data/com.apple.CoreML/weights/weight.bin")) {
      return part;
    }
  }
  return std::nullopt;
}

}  // namespace anelmd
