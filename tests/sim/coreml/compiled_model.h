// An .mlmodelc folder.
#pragma once

#include <filesystem>
#include <vector>

#include "tests/sim/mil/program.h"

namespace sim::coreml {

// Its functions, the default one first. Throws if it is no compiled model, or is damaged.
std::vector<Program> ReadCompiledModel(const std::filesystem::path& folder);

}  // namespace sim::coreml
