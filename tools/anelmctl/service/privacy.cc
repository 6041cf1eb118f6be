#include "tools/anelmctl/service/privacy.h"

#include <algorithm>
#include <cctype>
#include <string>
#include <vector>

namespace anelmctl::service {
namespace {

// A Mac's disk usually ignores case.
fs::path Folded(const fs::path& path) {
  std::string text = path;
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  return text;
}

// `path` has no links.
std::optional<fs::path> FolderHolding(const Machine& machine, const fs::path& path) {
  const auto holds = [&](const fs::path& folder) { return IsWithin(Folded(path), Folded(folder)); };
  const auto entry_of = [&](const fs::path& folder) -> std::optional<fs::path> {
    if (!IsWithin(path.parent_path(), folder)) return std::nullopt;
    return folder / *path.lexically_relative(folder).begin();
  };
  if (auto volume = entry_of(Resolved(machine.Path("/Volumes")))) return volume;
  std::vector<fs::path> homes = {Resolved(machine.home())};
  if (const auto home = entry_of(Resolved(machine.Path("/Users")))) homes.push_back(*home);
  for (const fs::path& home : homes) {
    for (const char* name : {"Desktop", "Documents", "Downloads", "Library/Mobile Documents",
                             "Library/CloudStorage"}) {
      if (holds(home / name)) return home / name;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<fs::path> ProtectedFolderOf(const Machine& machine, const fs::path& path) {
  if (!path.is_absolute()) return std::nullopt;
  fs::path reached;
  for (const fs::path& part : path) {
    reached = Resolved(reached / part);
    if (auto folder = FolderHolding(machine, reached)) return folder;
  }
  return std::nullopt;
}

}  // namespace anelmctl::service
