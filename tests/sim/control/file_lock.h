#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

namespace sim {

// A lock on a file or a folder, against other processes and threads. Destroying it lets go.
class FileLock {
 public:
  explicit FileLock(const std::filesystem::path& path)
      : file_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {}
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock() {
    if (exists()) close(file_);
  }

  [[nodiscard]] bool exists() const { return file_ >= 0; }
  [[nodiscard]] bool Try() const { return flock(file_, LOCK_EX | LOCK_NB) == 0; }
  void Wait() const {
    while (flock(file_, LOCK_EX) != 0 && errno == EINTR) {
    }
  }

 private:
  int file_;
};

}  // namespace sim
