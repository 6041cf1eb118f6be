#include "daemon/platform/mapped_file.h"

#include <sys/mman.h>

#include <cerrno>

namespace anelmd {
namespace {

absl::Status MapError(int error) {
  return Error(Reason::kIoFailed, "cannot map a file: {}; check the disk", ErrnoText(error));
}

}  // namespace

absl::StatusOr<MappedFile> MappedFile::Map(int fd, size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, fd, 0);
  if (start == MAP_FAILED) return MapError(errno);
  MappedFile file({static_cast<std::byte*>(start), bytes});
#ifdef MADV_HUGEPAGE
  madvise(start, bytes, MADV_HUGEPAGE);  // only a hint, so failure is harmless
#endif
#ifdef MADV_POPULATE_READ
  // Kernels before 5.14 do not know this advice.
  if (madvise(start, bytes, MADV_POPULATE_READ) != 0 && errno != EINVAL) return MapError(errno);
#else
  madvise(start, bytes, MADV_WILLNEED);
#endif
  return file;
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace anelmd
