#include "tests/sim/control/environment.h"

#include <fcntl.h>
#include <unistd.h>

#include <charconv>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>

namespace sim {
namespace {

std::string Quoted(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string quoted = "\"";
  for (const unsigned char c : text) {
    if (c < 0x20 || c > 0x7E) {
      quoted += {'\\', 'u', '0', '0', kHex[c >> 4], kHex[c & 15]};
      continue;
    }
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += static_cast<char>(c);
  }
  return quoted + '"';
}

[[noreturn]] void BadSetting(const std::string& name, const std::string& wanted) {
  Fatal(0, "ANELM_SIM_" + name + " is '" + Setting(name) + "'; it must be " + wanted);
}

Chip ChipSetting() {
  const std::string name = Setting("CHIP");
  if (name.empty() || name == "m1") return Chip::kM1;
  if (name == "m2") return Chip::kM2;
  if (name == "m3") return Chip::kM3;
  if (name == "m4") return Chip::kM4;
  BadSetting("CHIP", "m1, m2, m3 or m4");
}

}  // namespace

std::string Setting(const std::string& name) {
  const char* value = std::getenv(("ANELM_SIM_" + name).c_str());
  return value ? value : "";
}

int64_t NumberSetting(const std::string& name, int64_t otherwise) {
  const std::string text = Setting(name);
  if (text.empty()) return otherwise;
  int64_t number = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, number).ptr != end || number < 0) {
    BadSetting(name, "a whole number");
  }
  return number;
}

bool Switch(const std::string& name) {
  const std::string text = Setting(name);
  if (!text.empty() && text != "0" && text != "1") BadSetting(name, "0 or 1");
  return text == "1";
}

Options ProgramOptions() {
  return {.chip = ChipSetting(),
          .lenient = Switch("LENIENT"),
          .four_lane_rounding = Switch("FOUR_LANE"),
          .pessimistic_l2_norm = Switch("PESSIMISTIC_L2"),
          .exact_activations = Switch("EXACT_ACTIVATIONS")};
}

int64_t NowMs() {
  if (const std::string path = Setting("CLOCK"); !path.empty()) {
    int64_t now = 0;
    if (!(std::ifstream(path) >> now)) BadSetting("CLOCK", "a file that holds a number");
    return now;
  }
  return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
}

LogLine::LogLine(std::string_view kind) : json_("{\"kind\":" + Quoted(kind)) {
  Add("pid", getpid());
}

LogLine& LogLine::Add(std::string_view key, std::string_view text) {
  json_ += "," + Quoted(key) + ":" + Quoted(text);
  return *this;
}

LogLine& LogLine::Add(std::string_view key, int64_t number) {
  json_ += "," + Quoted(key) + ":" + std::to_string(number);
  return *this;
}

void LogLine::Write() const {
  const std::string path = Setting("LOG");
  if (path.empty()) return;
  const std::string line = json_ + "}\n";
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (file < 0 || write(file, line.data(), line.size()) != std::ssize(line)) {
    std::perror(("simulator: " + path).c_str());
  }
  if (file >= 0) close(file);
}

void LogViolation(int rule, const std::string& message) {
  LogLine("violation").Add("rule", rule).Add("message", message).Write();
  std::fprintf(stderr, "simulator: rule %d: %s\n", rule, message.c_str());
}

void Fatal(int rule, const std::string& message) {
  LogViolation(rule, message);
  std::abort();
}

}  // namespace sim
