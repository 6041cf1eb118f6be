#pragma once

#include <filesystem>
#include <string>

#include "daemon/base/status.h"
#include "daemon/config/settings.h"
#include "daemon/platform/environment.h"

namespace anelmd {

// What the command line asks of the daemon.
struct Invocation {
  std::string text;  // if not empty, print this and exit: the rest is not filled in
  Settings settings;
  std::filesystem::path config_file;  // the one that was read, if any
};

// Takes each setting from the flags, else the environment, else the TOML file, else its default.
// An error names the flag, the variable or the line at fault, and what is allowed there.
absl::StatusOr<Invocation> ParseInvocation(int argc, const char* const* argv,
                                           const Environment& environment);

}  // namespace anelmd
