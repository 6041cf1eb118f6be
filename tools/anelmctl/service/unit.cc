#include <fmt/core.h>

#include "tools/anelmctl/service/job.h"
#include "tools/anelmctl/service/text.h"

namespace anelmctl::service {
namespace {

// For the settings that take the rest of their line as it is, but for specifiers.
std::string Bare(std::string_view text) { return Replace(text, {{"%", "%%"}}); }

std::string Quoted(std::string_view text) {
  return '"' + Replace(text, {{"\\", "\\\\"}, {"\"", "\\\""}}) + '"';
}

// The colon turns off the expansion of variables. systemd refuses a program whose path has a quote
// or a backslash, but not such an argument; the shell's exec keeps the process id.
std::string CommandLine(const std::string& program) {
  const bool refused = program.find_first_of("\"'\\") != std::string::npos;
  return (refused ? R"(:/bin/sh -c 'exec "$0"' )" : ":") + Bare(Quoted(program));
}

std::string GlobLiteral(std::string_view text) {
  return Replace(text, {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}});
}

void Assign(std::string_view assignment, Variables& variables) {
  const size_t equals = assignment.find('=');
  if (equals == std::string_view::npos) return;
  variables[std::string(assignment.substr(0, equals))] = assignment.substr(equals + 1);
}

}  // namespace

std::string FillUnit(std::string_view form, const Job& job, const fs::path& secrets_file) {
  std::string environment;
  for (const auto& [name, value] : job.variables) {
    environment += fmt::format("Environment={}\n", Bare(Quoted(fmt::format("{}={}", name, value))));
  }
  // Any user can ask systemd for a unit's Environment, but not for this file's content.
  if (!job.secrets.empty() || job.has_unread_secrets) {
    environment += fmt::format("EnvironmentFile={}\n", Bare(GlobLiteral(secrets_file.native())));
  }
  std::string writable;
  for (const fs::path& folder : job.writable) {
    writable += fmt::format("ReadWritePaths={}\n", Bare(Quoted('-' + folder.native())));
  }
  return Replace(form, {{"@PROGRAM@", CommandLine(job.program)},
                        {"@ENVIRONMENT@\n", environment},
                        {"@SOCKET@", Bare(job.socket.native())},
                        {"@EXIT_TIMEOUT@", std::to_string(job.exit_timeout)},
                        {"@WRITABLE@\n", writable}});
}

std::string EnvironmentFile(const Variables& secrets) {
  std::string text;
  for (const auto& [name, value] : secrets) text += fmt::format("{}={}\n", name, Quoted(value));
  return text;
}

std::vector<std::string> UnitWords(std::string_view line) {
  std::vector<std::string> words;
  bool between = true;
  char quote = '\0';
  for (size_t i = 0; i < line.size(); ++i) {
    if (quote == '\0' && line[i] == ' ') {
      between = true;
      continue;
    }
    if (between) words.emplace_back();
    between = false;
    if (line[i] == '\\' && i + 1 < line.size()) {
      words.back() += line[++i];
    } else if (line[i] == quote) {
      quote = '\0';
    } else if (quote == '\0' && (line[i] == '"' || line[i] == '\'')) {
      quote = line[i];
    } else {
      words.back() += line[i];
    }
  }
  return words;
}

Job ReadUnits(std::string_view units, std::string_view environment_file) {
  Job job;
  const std::string text = Replace(units, {{"%%", "%"}});
  job.socket = AfterPrefix(text, "ListenStream=").value_or("");
  job.exit_timeout = LeadingNumber(AfterPrefix(text, "TimeoutStopSec=").value_or("")).value_or(0);

  std::string_view command = AfterPrefix(text, "ExecStart=").value_or("");
  if (command.starts_with(':')) command.remove_prefix(1);
  if (const std::vector<std::string> words = UnitWords(command); !words.empty()) {
    job.program = words.front() == "/bin/sh" ? words.back() : words.front();
  }

  for (const std::string_view line : Split(text, '\n')) {
    for (const std::string& word : UnitWords(AfterPrefix(line, "Environment=").value_or(""))) {
      Assign(word, job.variables);
    }
    for (const std::string& word : UnitWords(AfterPrefix(line, "ReadWritePaths=").value_or(""))) {
      job.writable.emplace_back(word.substr(word.starts_with('-') ? 1 : 0));
    }
  }
  for (const std::string_view line : Split(environment_file, '\n')) {
    for (const std::string& word : UnitWords(line)) Assign(word, job.secrets);
  }
  // The file may be lost or unreadable, while the unit still names it.
  job.has_unread_secrets = job.secrets.empty() && AfterPrefix(text, "EnvironmentFile=");
  return job;
}

}  // namespace anelmctl::service
