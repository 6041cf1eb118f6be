#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "anelm/anelm.h"
#include "tools/anelmctl/console.h"

namespace anelmctl {

// For `service` and `doctor`.
struct ServiceOptions {
  std::string invoked_as;  // argv[0], which leads to anelmd
  bool system = false;
  bool print = false;
  bool follow = false;
  int32_t lines = 50;
  int32_t min_free_gib = 2;
};

// A text as it was typed, or the path of a file that holds it.
struct TextOrFile {
  std::string value;
  bool is_file = false;
};

// The command line. Each command reads the fields that it has flags for.
struct Arguments {
  anelm::ClientOptions client = {.reconnect_timeout = {}};  // a command reports what it meets
  std::string model;
  std::optional<std::string> text;  // a prompt, or another text
  std::optional<std::string> system;
  std::optional<std::string> session;
  std::optional<std::string> messages_file;
  std::optional<std::string> context;
  std::vector<std::string> words;  // the arguments of a command that takes many
  anelm::GenerateOptions generate;
  ServiceOptions service;
  bool raw = false;
  bool stats = false;
  bool skip_special = false;
  bool all = false;

  // For replies and `embed`.
  std::vector<std::string> files;
  std::optional<std::string> schema;  // a path, or the schema itself
  std::optional<std::string> grammar_file;
  std::optional<std::string> tools_file;
  std::vector<TextOrFile> results;
  std::optional<TextOrFile> suffix;
  anelm::EmbedOptions embed;
  bool lines = false;

  // For sessions.
  bool no_think = false;
  std::string new_name;
  std::optional<anelm::SessionPoint> point;
  std::string range;
  std::optional<anelm::Role> role;
  std::optional<anelm::Overflow> overflow;
  bool token_session = false;
  bool persist = false;
  bool wait = false;
  bool remove = false;

  // For models.
  anelm::LoadOptions load;
  anelm::Alias alias;
  bool force = false;

  // For `perplexity`.
  std::string text_file = "-";
  std::optional<int32_t> window;
  std::optional<int32_t> stride;

  // For `top`.
  std::chrono::milliseconds interval = std::chrono::seconds(1);
  std::optional<int32_t> count;
};

// A command returns its exit status, or throws anelm::Error or one of the types in failure.h.
using Command = int(const Arguments& arguments, const anelm::Client& client, Console& console);

Command Run;
Command Chat;
Command Tokenize;
Command Detokenize;
Command Score;
Command Embed;
Command Perplexity;

Command CreateSession;
Command ListSessions;
Command ShowSession;
Command ForkSession;
Command RewindSession;
Command AppendToSession;
Command ReplaceMessages;
Command RemoveSessions;

Command Models;
Command Pull;
Command RemoveModel;
Command Load;
Command Unload;
Command Alias;
Command ListAliases;
Command RemoveAliases;

Command Status;
Command ListRequests;
Command Top;
Command CancelRequests;
Command Metrics;
Command LogLevel;
Command Shutdown;
Command SelfTest;
Command PrintCompletionScript;
Command Complete;

namespace service {
Command Install;
Command Uninstall;
Command Start;
Command Stop;
Command Restart;
Command Status;
Command Logs;
Command Doctor;
}  // namespace service

}  // namespace anelmctl
