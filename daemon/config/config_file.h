#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "daemon/base/status.h"
#include "daemon/config/setting_table.h"

namespace anelmd {

// By the setting's key.
using GivenValues = std::map<std::string, GivenValue>;

// The values in a TOML file, as text. Fails on bad syntax or a key that is not a setting's.
absl::StatusOr<GivenValues> ReadConfigFile(const std::filesystem::path& path);

}  // namespace anelmd
