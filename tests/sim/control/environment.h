// The settings and the log of both stand-ins. Settings are read from the environment at each use.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tests/sim/mil/mil.h"

namespace sim {

// These read ANELM_SIM_<name>. A value that makes no sense ends the process with a message.
std::string Setting(const std::string& name);
int64_t NumberSetting(const std::string& name, int64_t otherwise);
bool Switch(const std::string& name);
Options ProgramOptions();

// Milliseconds on a clock that all processes share.
int64_t NowMs();

// One line of the log.
class LogLine {
 public:
  explicit LogLine(std::string_view kind);
  LogLine& Add(std::string_view key, std::string_view text);
  LogLine& Add(std::string_view key, int64_t number);
  // Appends it in a single write, so that processes can share the file.
  void Write() const;

 private:
  std::string json_;
};

// Goes to the log and to standard error.
void LogViolation(int rule, const std::string& message);

// Logs a violation and aborts.
[[noreturn]] void Fatal(int rule, const std::string& message);

}  // namespace sim
