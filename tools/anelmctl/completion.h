#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/anelmctl/command_line.h"

// What may follow on a command line. Nothing here calls the daemon or writes anywhere.
namespace anelmctl {

struct Candidate {
  std::string word;
  std::string help = {};
};

// What the last word of a command line may be.
struct Expectation {
  std::vector<Candidate> candidates;  // whatever has been typed of it
  // The daemon's names of these kinds are candidates too.
  bool aliases = false;
  bool models = false;
  bool sessions = false;
  bool requests = false;

  bool keys = false;     // the names of the gateway's keys are candidates too
  std::string key_file;  // from --api-key-file

  bool files = false;
  std::string flag;  // such as "--priority=", if the word starts so
  anelm::ClientOptions client = {.reconnect_timeout = {}};  // from --socket and --app
};

// `words` lacks the program's name, and ends with the word in hand, which may be empty.
Expectation Expect(const CommandInfo& root, std::span<const std::string> words);

// The start of a shell command, with its quotes and backslashes taken out.
struct ShellLine {
  std::vector<std::string> words;  // never empty
  char open_quote = '\0';          // the one that the last word leaves open
};
ShellLine SplitShellLine(std::string_view line, char open_quote = '\0');

// How to type `text` at a place where `open_quote` is open.
std::string QuoteForShell(std::string_view text, char open_quote);

}  // namespace anelmctl
