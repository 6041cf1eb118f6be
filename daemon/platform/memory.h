#pragma once

#include <cstddef>
#include <utility>

#include "daemon/base/status.h"

namespace anelmd {

// Zeroed, page-aligned memory that goes back to the system when destroyed. Pages become resident
// as they are touched. On Linux, a buffer of 2 MiB or more is aligned for huge pages and asks for
// them.
class PageBuffer {
 public:
  // OUT_OF_MEMORY if the system refuses. Zero bytes give an empty buffer.
  static absl::StatusOr<PageBuffer> Allocate(size_t bytes);

  PageBuffer() = default;
  PageBuffer(PageBuffer&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  PageBuffer& operator=(PageBuffer&& other) noexcept {
    PageBuffer taken(std::move(other));
    std::swap(data_, taken.data_);
    std::swap(size_, taken.size_);
    return *this;
  }
  PageBuffer(const PageBuffer&) = delete;
  PageBuffer& operator=(const PageBuffer&) = delete;
  ~PageBuffer();

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] size_t size() const { return size_; }

 private:
  PageBuffer(std::byte* data, size_t size) : data_(data), size_(size) {}

  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace anelmd
