#include <sys/sysctl.h>

#include <array>

#include "daemon/platform/neural_engine.h"

namespace anelmd {
namespace {

std::string ReadSysctlText(const char* name) {
  std::array<char, 256> text = {};
  size_t size = text.size() - 1;
  return sysctlbyname(name, text.data(), &size, nullptr, 0) == 0 ? text.data() : "unknown";
}

}  // namespace

std::string ChipName() { return ReadSysctlText("machdep.cpu.brand_string"); }

std::string OsBuild() { return ReadSysctlText("kern.osversion"); }

std::optional<std::filesystem::path> SystemE5rtLibrary() {
  return "/System/Library/PrivateFrameworks/Espresso.framework/Espresso";
}

}  // namespace anelmd
