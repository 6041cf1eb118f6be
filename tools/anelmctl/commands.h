#pragma once

#include <optional>
#include <string>
#include <vector>

#include "anelm/anelm.h"
#include "tools/anelmctl/console.h"

namespace anelmctl {

// The command line. Each command reads the fields that it has flags for.
struct Arguments {
  anelm::ClientOptions client;
  std::string model;
  std::optional<std::string> text;  // a prompt, or a text to tokenize or score
  std::optional<std::string> system;
  std::optional<std::string> session;
  std::optional<std::string> messages_file;
  std::optional<std::string> context;
  std::vector<std::string> words;  // token ids, or sessions to delete
  anelm::GenerateOptions generate;
  bool raw = false;
  bool no_think = false;
  bool stats = false;
  bool token_session = false;
  bool skip_special = false;
  bool all_apps = false;
};

// A command returns its exit status, or throws anelm::Error or one of the types in failure.h.
using Command = int(const Arguments& arguments, const anelm::Client& client, Console& console);

Command Run;
Command Chat;
Command Pull;
Command Models;
Command Tokenize;
Command Detokenize;
Command Score;
Command CreateSession;
Command ListSessions;
Command ShowSession;
Command RemoveSessions;
Command Status;
Command SelfTest;

}  // namespace anelmctl
