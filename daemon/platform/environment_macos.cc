#include "daemon/platform/environment.h"

namespace anelmd {

namespace fs = std::filesystem;

// XDG variables play no part: launchd and a shell would disagree about them.
absl::StatusOr<fs::path> Environment::DefaultStateDir() const {
  ASSIGN_OR_RETURN(const fs::path home, Home());
  return home / "Library/Application Support/anelm";
}

absl::StatusOr<fs::path> Environment::DefaultSocket() const {
  ASSIGN_OR_RETURN(const fs::path folder, DefaultStateDir());
  return folder / "anelm.sock";
}

absl::StatusOr<fs::path> Environment::DefaultConfigFile() const {
  ASSIGN_OR_RETURN(const fs::path folder, DefaultStateDir());
  return folder / "config.toml";
}

}  // namespace anelmd
