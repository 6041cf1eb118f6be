#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string_view>

#include "daemon/base/status.h"

namespace anelmd::fuzz {

// Each fuzzer defines this. It reports a finding by crashing, as ANELM_CHECK does, and returns
// whether the parser accepted the input.
bool Try(std::string_view input);

// A folder that lasts as long as the process.
const std::filesystem::path& Scratch();

// Writes `content`, and then zeros if that is shorter than `least_bytes`.
void Overwrite(const std::filesystem::path& file, std::string_view content, size_t least_bytes = 0);

// Whether `status` is OK. A refusal must give its cause, and must not blame the daemon.
bool Accepted(const absl::Status& status);

// Removes the first line from `input`, and returns it without its end.
std::string_view TakeLine(std::string_view& input);

}  // namespace anelmd::fuzz
