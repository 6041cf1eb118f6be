#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tools/anelmctl/service/process.h"

// A job, and the texts that describe it to launchd and to systemd. Nothing here touches a file.
namespace anelmctl::service {

// The files in launchd/ name it. Raise it when an older anelmctl would misread them.
inline constexpr int kJobFormat = 1;

// All that differs between one installed service and another.
struct Job {
  fs::path program;
  fs::path socket;
  Variables variables;
  Variables secrets;                // more variables, which no other user may see
  bool has_unread_secrets = false;  // it names a file of them that is lost, or not ours to read
  int64_t exit_timeout = 0;         // in seconds, from SIGTERM to SIGKILL
  std::vector<fs::path> writable;   // folders outside its home, if it is confined

  [[nodiscard]] Variables AllVariables() const {
    Variables all = variables;
    all.insert(secrets.begin(), secrets.end());
    return all;
  }
};

// Values must be UTF-8 without control characters, which neither manager accepts.
std::string FillPlist(std::string_view form, const Job& job, const fs::path& error_log);
std::string FillUnit(std::string_view form, const Job& job, const fs::path& secrets_file);
std::string EnvironmentFile(const Variables& secrets);

// These undo the above. They also find what they can in a file that is older, edited or damaged,
// and leave the rest empty.
Job ReadPlist(std::string_view text);
Job ReadUnits(std::string_view units, std::string_view environment_file);

// The words of a line of a unit file, without their quotes.
std::vector<std::string> UnitWords(std::string_view line);

}  // namespace anelmctl::service
