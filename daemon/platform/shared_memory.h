#pragma once

#include <cstddef>
#include <memory>

#include "daemon/base/files.h"
#include "daemon/base/status.h"

namespace anelmd {

// Nameless, page-aligned memory that another process can map, given its descriptor.
class SharedMemory {
 public:
  // Zeroed, and resident only where it is touched. OUT_OF_MEMORY if the system refuses.
  static absl::StatusOr<std::unique_ptr<SharedMemory>> Create(size_t bytes);

  // Maps what Create() made. Fails if it is shorter than `bytes`.
  static absl::StatusOr<std::unique_ptr<SharedMemory>> Map(UniqueFd fd, size_t bytes);

  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] int fd() const { return fd_.get(); }

 private:
  SharedMemory(UniqueFd fd, std::byte* data, size_t size);

  UniqueFd fd_;
  std::byte* data_;
  size_t size_;
};

}  // namespace anelmd
