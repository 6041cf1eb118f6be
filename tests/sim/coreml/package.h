// What Apple's compiler does to an .mlpackage, as far as the stand-in needs it.
#pragma once

#include <filesystem>

namespace sim::coreml {

// Makes the folder `compiled`, with the default function first in its model.mil and with no
// metadata.json. Throws if the package cannot be read, and then makes nothing.
void CompilePackage(const std::filesystem::path& package, const std::filesystem::path& compiled);

}  // namespace sim::coreml
