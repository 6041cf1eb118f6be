#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "daemon/base/status.h"
#include "daemon/base/units.h"

namespace anelmd {

// Most verbose first.
inline constexpr std::array<const char*, 6> kLogLevels = {"trace", "debug", "info",
                                                          "warn",  "error", "off"};

struct LogOptions {
  std::optional<std::filesystem::path> file;  // else standard error
  int64_t file_bytes = 4 * kMiB;              // then it becomes FILE.1, and that FILE.2
  // Sends what libraries and crashes write to the file too, unless a terminal shows it.
  bool take_standard_error = true;
};

// Sets up the default logger. A file and its folders are made private. Call it before any thread
// logs.
absl::Status StartLogging(const LogOptions& options);

// Thread-safe, both.
absl::Status SetLogLevel(std::string_view level);
std::string_view LogLevel();

}  // namespace anelmd
