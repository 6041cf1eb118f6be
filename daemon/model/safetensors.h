#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "daemon/base/files.h"
#include "daemon/base/status.h"

namespace anelmd {

// A tensor as a header lists it. Its bytes lie within the file, but nothing says yet that their
// count suits the dtype and the shape.
struct StoredTensor {
  std::string name;
  std::string dtype;
  std::vector<int64_t> shape;
  std::shared_ptr<const ByteSource> source;
  int64_t offset = 0;  // from the start of the file
  int64_t bytes = 0;
};

// Reads a safetensors file's header, and checks that the tensors fill the rest of the file with
// no gap or overlap, as the format demands. Private to this folder.
absl::StatusOr<std::vector<StoredTensor>> ListSafetensors(const std::filesystem::path& path);

}  // namespace anelmd
