#include "tests/sim/coreml/compiled_model.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <utility>

namespace sim::coreml {

std::vector<Program> ReadCompiledModel(const std::filesystem::path& folder) {
  if (!exists(folder / "coremldata.bin")) {
    throw std::runtime_error(folder.string() +
                             " is not a compiled model: it has no coremldata.bin");
  }
  std::vector<Program> functions = ParseFunctions(folder);
  // Core ML reads this from coremldata.bin, whose format is not public.
  if (std::ifstream metadata(folder / "metadata.json"); metadata) {
    const std::string name = nlohmann::json::parse(metadata).at(0).value("defaultFunctionName", "");
    const auto found = std::ranges::find(functions, name, &Program::name);
    if (found != functions.end()) std::rotate(functions.begin(), found, found + 1);
  }
  return functions;
}

}  // namespace sim::coreml
