#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/config/setting_table.h"

namespace anelmd {

// By the setting's key.
using GivenValues = std::map<std::string, GivenValue>;

struct ConfigFile {
  GivenValues values;
  std::vector<std::pair<Setting, GivenValue>> app_values;  // from the tables under [apps]
};

// The values in a TOML file, as text. Fails on bad syntax or a key that is not a setting's.
absl::StatusOr<ConfigFile> ReadConfigFile(const std::filesystem::path& path);

}  // namespace anelmd
