#pragma once

#include <string>
#include <vector>

namespace anelmd {

inline constexpr int kMaxGgufParts = 1024;

// The paths of all the files of a split GGUF model, in order, given any one of them, such as
// "x-00002-of-00003.gguf". Any other path gives only itself. It goes by the name alone.
std::vector<std::string> GgufParts(const std::string& path);

}  // namespace anelmd
