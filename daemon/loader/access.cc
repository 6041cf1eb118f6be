#include "daemon/loader/access.h"

#include <algorithm>
#include <optional>

#include "daemon/hub/model_files.h"
#include "daemon/model/gguf_names.h"

namespace anelmd {
namespace {

// With its links resolved. What does not exist is judged by the nearest parent that does, and a
// link that leads nowhere is outside, so the answer says nothing about other places.
std::optional<std::filesystem::path> ResolveInside(const AccessSettings& access,
                                                   const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  std::error_code error;
  fs::path known = path;
  while (known.has_relative_path() && !fs::exists(fs::symlink_status(known, error))) {
    known = known.parent_path();
  }
  const fs::path real = fs::canonical(known, error);
  if (error) return std::nullopt;
  for (const fs::path& folder : access.model_folders) {
    const fs::path root = fs::canonical(folder, error);
    if (!error && std::ranges::mismatch(root, real).in1 == root.end()) {
      return known == path ? real : real / path.lexically_relative(known);
    }
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<std::filesystem::path> AdmitFolder(const AccessSettings& access,
                                                  const std::filesystem::path& path) {
  // Were the system to follow "..", success would show that the folder before it exists.
  const std::filesystem::path normal = path.lexically_normal();
  // The parts of a split file keep their own names, even if they are links.
  const bool is_part = GgufParts(normal).size() > 1;
  auto real = ResolveInside(access, is_part ? normal.parent_path() : normal);
  if (real && is_part) *real /= normal.filename();
  if (real && ResolveInside(access, *real) &&
      std::ranges::all_of(FilesInUse(*real), [&](const std::filesystem::path& file) {
        return ResolveInside(access, file).has_value();
      })) {
    return *real;
  }
  std::string folders;
  for (const std::filesystem::path& folder : access.model_folders) {
    folders += fmt::format("{} {}", folders.empty() ? ", or a model whose files lie under" : " or",
                           folder.string());
  }
  return Error(Reason::kPermissionDenied,
               "only an admin may name that folder; give an alias or a Hub repo id{}, or ask an "
               "admin to add it to access.model_folders",
               folders);
}

absl::Status CheckMayDownload(const AccessSettings& access, const Caller& caller,
                              std::string_view model) {
  if (access.everyone_downloads || std::ranges::count(access.download_users, caller.uid) > 0) {
    return absl::OkStatus();
  }
  return Error(Reason::kPermissionDenied,
               "user {} may not download models; use one that `anelmctl models` lists, or ask an "
               "admin to run `anelmctl pull {}` or to add you to access.downloads",
               caller.uid, model);
}

}  // namespace anelmd
