#pragma once

#include <filesystem>
#include <string>

#include "daemon/config/settings.h"

namespace anelmd {

// What `anelmd --check` prints: one line of JSON, without the token. `anelmctl service` and
// `anelmctl doctor` read it, also from other releases, so keys may only be added.
std::string CheckReport(const Settings& settings, const std::filesystem::path& config_file);

}  // namespace anelmd
