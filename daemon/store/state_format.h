#pragma once

#include <filesystem>

#include "daemon/base/status.h"

namespace anelmd {

// Raise it with any change to the folder that an older release would misread or spoil.
inline constexpr int kStateFormat = 1;

// Refuses a state folder that a later release has written, and marks any other as ours. Call it
// with the folder locked, before anything else in it is opened.
absl::Status ClaimStateFolder(const std::filesystem::path& folder);

}  // namespace anelmd
