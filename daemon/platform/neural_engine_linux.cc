#include <sys/utsname.h>

#include <fstream>

#include "daemon/platform/neural_engine.h"

namespace anelmd {

std::string ChipName() {
  std::ifstream cpus("/proc/cpuinfo");
  for (std::string line; std::getline(cpus, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown";
}

std::string OsBuild() {
  utsname system = {};
  return uname(&system) == 0 ? system.release : "unknown";
}

std::optional<std::filesystem::path> SystemE5rtLibrary() { return std::nullopt; }

}  // namespace anelmd
