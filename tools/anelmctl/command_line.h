#pragma once

#include <span>
#include <string>
#include <vector>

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

// A flag or a positional argument, as completion needs it.
struct OptionInfo {
  std::vector<std::string> names;  // a flag's, long ones first
  std::string type;                // as syntax.h describes; empty for a flag that takes no value
  std::string help;
  bool repeats = false;
};

struct CommandInfo {
  std::string name;
  std::string summary;
  std::vector<OptionInfo> flags;
  std::vector<OptionInfo> positionals;
  std::vector<CommandInfo> subcommands;
};

// All that ParseCommandLine() accepts.
CommandInfo DescribeCommands();

}  // namespace anelmctl
