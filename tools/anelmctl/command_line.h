#pragma once

#include <span>
#include <string>

#include "tools/anelmctl/commands.h"

namespace anelmctl {

struct CommandLine {
  Command* command = nullptr;  // null for --help and --version, which only print `text`
  Arguments arguments;
  bool json = false;
  std::string text;
};

// `words` starts with the program's name. Throws UsageError.
CommandLine ParseCommandLine(std::span<const char* const> words);

}  // namespace anelmctl
