#pragma once

#include <filesystem>
#include <string>

namespace anelmd {

// Text that changes whenever a file is replaced or written, even if its size and modification
// time are then put back. It follows links, and is empty if there is no such file.
std::string FileStamp(const std::filesystem::path& path);

}  // namespace anelmd
