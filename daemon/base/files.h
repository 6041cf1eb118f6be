#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "daemon/base/status.h"

namespace anelmd {

// Owns a file descriptor, or -1.
class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(other.Release()) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    Reset(other.Release());
    return *this;
  }
  UniqueFd(const UniqueFd&) = delete;
  UniqueFd& operator=(const UniqueFd&) = delete;
  ~UniqueFd() { Reset(); }

  [[nodiscard]] int get() const { return fd_; }
  [[nodiscard]] bool valid() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }
  void Reset(int fd = -1);

 private:
  int fd_ = -1;
};

// Bytes that many threads may read at once.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  [[nodiscard]] virtual int64_t size() const = 0;

  // Fills all of `out`, or fails.
  virtual absl::Status ReadAt(int64_t offset, std::span<std::byte> out) const = 0;
};

// Opens a regular file, following links. It is read and never mapped, so cutting it later gives
// an error and not a signal. A pipe or device is refused without blocking.
absl::StatusOr<std::shared_ptr<const ByteSource>> OpenFile(const std::filesystem::path& path);

// A whole regular file. LIMIT_EXCEEDED, before reading, if it is longer than `max_bytes`.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, int64_t max_bytes);

// Writes all of `bytes` at the descriptor's position. `path` is for the error message.
absl::Status WriteAll(int fd, std::string_view bytes, const std::filesystem::path& path);

// Readers see the old content or the new, never a part. The parent folder must exist.
absl::Status WriteFileAtomically(const std::filesystem::path& path, std::string_view content);

// IO_FAILED or PERMISSION_DENIED: "cannot `action` `path`: cause; remedy".
absl::Status FileError(std::string_view action, const std::filesystem::path& path, int error);

// Drops the byte-order mark that some editors put before UTF-8 text.
std::string_view WithoutByteOrderMark(std::string_view text);

}  // namespace anelmd
