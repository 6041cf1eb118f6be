#include "daemon/platform/environment.h"

namespace anelmd {

namespace fs = std::filesystem;

absl::StatusOr<fs::path> Environment::DefaultSocket() const {
  ASSIGN_OR_RETURN(const fs::path folder, XdgFolder("XDG_RUNTIME_DIR", ".local/state"));
  return folder / "anelm/anelm.sock";
}

absl::StatusOr<fs::path> Environment::DefaultStateDir() const {
  ASSIGN_OR_RETURN(const fs::path folder, XdgFolder("XDG_STATE_HOME", ".local/state"));
  return folder / "anelm";
}

absl::StatusOr<fs::path> Environment::DefaultConfigFile() const {
  ASSIGN_OR_RETURN(const fs::path folder, XdgFolder("XDG_CONFIG_HOME", ".config"));
  return folder / "anelm/config.toml";
}

}  // namespace anelmd
