#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include "daemon/base/status.h"

namespace anelmd {

// The start of a file, mapped for reading. Touching it after the file was cut kills the process,
// so it is only for files that the daemon owns and never rewrites.
class MappedFile {
 public:
  // Where the system can, this reads every page in, so that a bad disk gives IO_FAILED here and
  // not a signal later. The descriptor may be closed afterwards.
  static absl::StatusOr<MappedFile> Map(int fd, size_t bytes);

  MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  MappedFile& operator=(MappedFile&&) = delete;
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }

 private:
  explicit MappedFile(std::span<std::byte> bytes) : bytes_(bytes) {}

  std::span<std::byte> bytes_;
};

}  // namespace anelmd
