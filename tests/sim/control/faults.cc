#include "tests/sim/control/faults.h"

#include <charconv>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>
#include <thread>
#include <vector>

#include "tests/sim/control/environment.h"
#include "tests/sim/control/file_lock.h"

namespace sim {
namespace {

// One line of the file: a name, then key=value words.
struct Fault {
  explicit Fault(const std::string& line) {
    static const std::map<std::string, std::string> kStages = {
        {"compile-error", "compile"}, {"wrong-offset", "compile"},    {"load-error", "load"},
        {"execute-error", "execute"}, {"throw", "execute"},           {"abort", "execute"},
        {"hang", "execute"},          {"slow-first-call", "execute"}, {"shift-mask", "execute"},
        {"overflow", "execute"},      {"flat-mask", "execute"},       {"place-error", "place"},
        {"state-error", "state"}};
    std::istringstream words(line);
    words >> name;
    if (!kStages.contains(name)) Fatal(11, "'" + name + "' is not a fault");
    keys["at"] = kStages.at(name);
    const bool movable = name == "throw" || name == "abort" || name == "hang";
    for (std::string word; words >> word;) {
      if (word == "always") word = "times=always";
      const size_t equals = word.find('=');
      const auto key = keys.find(word.substr(0, equals));
      if (equals == word.npos || key == keys.end()) Fatal(11, "a fault takes no '" + word + "'");
      key->second = word.substr(equals + 1);
    }
    const std::string& at = keys["at"];
    if (at != kStages.at(name) && !(movable && (at == "compile" || at == "load"))) {
      Fatal(11, name + " cannot happen at '" + at + "'");
    }
  }

  [[nodiscard]] int64_t Number(const std::string& key) const {
    const std::string& text = keys.at(key);
    int64_t number = -1;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, number).ptr != end || number < 0) {
      Fatal(11, "a fault's '" + key + "' must be a whole number, not '" + text + "'");
    }
    return number;
  }

  // Says whether there was anything left to count.
  bool CountDown(const std::string& key) {
    const int64_t left = Number(key);
    if (left > 0) keys[key] = std::to_string(left - 1);
    return left > 0;
  }

  [[nodiscard]] std::string ToLine() const {
    std::string line = name;
    for (const auto& [key, value] : keys) {
      if (!value.empty()) line.append(" ").append(key).append("=").append(value);
    }
    return line;
  }

  std::string name;
  std::map<std::string, std::string> keys = {{"after", "0"}, {"times", "1"}, {"path", ""},
                                             {"port", ""},   {"row", ""},    {"ms", ""}};
};

std::vector<Fault> TakeDue(const std::string& stage, const std::string& mil_path,
                           bool first_execute) {
  const std::string path = Setting("FAULTS");
  const FileLock lock(path);
  if (!lock.exists()) return {};
  lock.Wait();
  std::vector<Fault> due;
  std::string kept;
  bool changed = false;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const size_t start = line.find_first_not_of(" \t\r");
    if (start == line.npos || line[start] == '#') continue;
    Fault fault(line);
    if (fault.keys["at"] == stage && mil_path.find(fault.keys["path"]) != std::string::npos &&
        (first_execute || fault.name != "slow-first-call")) {
      const bool always = fault.keys["times"] == "always";
      const bool waiting = fault.CountDown("after");
      if (!waiting && (always || fault.CountDown("times"))) due.push_back(fault);
      changed = changed || waiting || !always;
    }
    if (fault.keys["times"] != "0") kept += fault.ToLine() + "\n";
  }
  if (changed && !(std::ofstream(path) << kept << std::flush)) Fatal(11, "cannot write " + path);
  return due;
}

}  // namespace

Faults TakeFaults(const std::string& stage, const std::string& mil_path, bool first_execute) {
  Faults faults;
  for (Fault& fault : TakeDue(stage, mil_path, first_execute)) {
    const std::string& name = fault.name;
    LogLine("fault").Add("fault", name).Add("at", stage).Add("program", mil_path).Write();
    const auto number = [&](const std::string& key, int64_t otherwise) {
      return fault.keys[key].empty() ? otherwise : fault.Number(key);
    };
    if (name == "abort") std::abort();
    if (name == "throw") throw InjectedException("E5RT::E5RTError: injected at " + stage);
    if (name == "hang" || name == "slow-first-call") {
      constexpr int64_t kDayMs = 86'400'000;
      std::this_thread::sleep_for(
          std::chrono::milliseconds(number("ms", name == "hang" ? kDayMs : 260)));
    } else if (name == "wrong-offset") {
      faults.wrong_offset = true;
    } else if (name == "shift-mask") {
      faults.shifted_port = fault.keys["port"].empty() ? "mask" : fault.keys["port"];
    } else if (name == "flat-mask") {
      faults.flat_mask = true;
    } else if (name == "overflow") {
      faults.overflow_row = number("row", 0);
    } else {
      faults.error = true;
    }
  }
  return faults;
}

}  // namespace sim
