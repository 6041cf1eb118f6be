#include "daemon/platform/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <utility>

#include "daemon/base/units.h"

namespace anelmd {
namespace {

UniqueFd OpenNameless() {
#ifdef __APPLE__
  // macOS has no memfd, and allows a name 31 bytes. Its shm_open sets close-on-exec.
  const std::string name = fmt::format("/anelm.{:08x}{:08x}", arc4random(), arc4random());
  UniqueFd fd(shm_open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600));
  if (fd.valid()) shm_unlink(name.c_str());
  return fd;
#else
  return UniqueFd(memfd_create("anelm-shared", MFD_CLOEXEC));
#endif
}

absl::Status Refused(size_t bytes, int error) {
  return Error(Reason::kOutOfMemory, "cannot get {} of shared memory: {}; close other programs",
               FormatBytes(static_cast<int64_t>(bytes)), ErrnoText(error));
}

}  // namespace

absl::StatusOr<std::unique_ptr<SharedMemory>> SharedMemory::Create(size_t bytes) {
  UniqueFd fd = OpenNameless();
  if (!fd.valid() || ftruncate(fd.get(), static_cast<off_t>(bytes)) != 0) {
    return Refused(bytes, errno);
  }
  return Map(std::move(fd), bytes);
}

absl::StatusOr<std::unique_ptr<SharedMemory>> SharedMemory::Map(UniqueFd fd, size_t bytes) {
  struct stat info = {};
  if (fstat(fd.get(), &info) != 0) return Refused(bytes, errno);
  if (std::cmp_less(info.st_size, bytes)) {
    return Error(Reason::kInternal, "shared memory of {} bytes was said to hold {}", info.st_size,
                 bytes);
  }
  void* data = nullptr;
  if (bytes > 0) {
    data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd.get(), 0);
    if (data == MAP_FAILED) return Refused(bytes, errno);
  }
  return std::unique_ptr<SharedMemory>(
      new SharedMemory(std::move(fd), static_cast<std::byte*>(data), bytes));
}

SharedMemory::SharedMemory(UniqueFd fd, std::byte* data, size_t size)
    : fd_(std::move(fd)), data_(data), size_(size) {}

SharedMemory::~SharedMemory() {
  if (data_ != nullptr) munmap(data_, size_);
}

}  // namespace anelmd
