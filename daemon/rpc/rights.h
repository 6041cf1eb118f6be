#pragma once

#include <cstdint>
#include <string_view>

#include "daemon/base/status.h"

// What only admins may do: they are root and the daemon's own user.
namespace anelmd {

bool IsAdmin(uint32_t uid);

absl::Status CheckAdmin(uint32_t uid);

// The daemon opens a folder with its own rights, so others may name only the Hub's models.
absl::Status CheckMayName(uint32_t uid, std::string_view model);

}  // namespace anelmd
