#include "daemon/platform/environment.h"

#include <pwd.h>
#include <unistd.h>

#include <array>

extern "C" char** environ;

namespace anelmd {

namespace fs = std::filesystem;

Environment Environment::OfThisProcess() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals == std::string_view::npos) continue;
    variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return Environment(std::move(variables));
}

std::optional<std::string> Environment::Get(std::string_view name) const {
  const auto found = variables_.find(name);
  if (found == variables_.end() || found->second.empty()) return std::nullopt;
  return found->second;
}

absl::StatusOr<fs::path> Environment::Home() const {
  if (const auto home = Get("HOME")) return fs::path(*home);
  passwd storage = {};
  passwd* account = nullptr;
  std::array<char, 16384> strings = {};
  getpwuid_r(geteuid(), &storage, strings.data(), strings.size(), &account);
  if (account == nullptr || account->pw_dir == nullptr || account->pw_dir[0] != '/') {
    return Error(Reason::kIoFailed, "user {} has no home folder; set HOME", geteuid());
  }
  return fs::path(account->pw_dir);
}

absl::StatusOr<fs::path> Environment::XdgFolder(std::string_view variable,
                                                std::string_view below_home) const {
  if (const auto folder = Get(variable); folder && folder->starts_with('/')) {
    return fs::path(*folder);
  }
  ASSIGN_OR_RETURN(const fs::path home, Home());
  return home / below_home;
}

}  // namespace anelmd
