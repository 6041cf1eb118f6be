#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace anelmd {

// The processor's brand string, such as "Apple M1 Pro", or "unknown".
std::string ChipName();

// The system's build number, such as "24G90". On Linux, the kernel's release.
std::string OsBuild();

// The system library that exports e5rt, on a system that has one.
std::optional<std::filesystem::path> SystemE5rtLibrary();

}  // namespace anelmd
