#include "daemon/platform/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "daemon/base/units.h"

namespace anelmd {
namespace {

// Beyond any address space, and small enough that rounding it up cannot overflow.
constexpr size_t kMaxBytes = size_t{1} << 60;

// Null on failure.
std::byte* Map(size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  return start == MAP_FAILED ? nullptr : static_cast<std::byte*>(start);
}

#ifdef MADV_HUGEPAGE

std::byte* MapFastest(size_t bytes) {
  constexpr size_t kHugePage = 2 * kMiB;
  if (bytes < kHugePage) return Map(bytes);
  const size_t length = RoundUp<size_t>(bytes, sysconf(_SC_PAGESIZE));
  std::byte* padded = Map(length + kHugePage);
  if (padded == nullptr) return nullptr;
  const auto address = reinterpret_cast<uintptr_t>(padded);
  const size_t lead = RoundUp<uintptr_t>(address, kHugePage) - address;
  std::byte* start = padded + lead;
  if (lead > 0) munmap(padded, lead);
  munmap(start + length, kHugePage - lead);
  madvise(start, length, MADV_HUGEPAGE);  // only a hint, so failure is harmless
  return start;
}

#else

std::byte* MapFastest(size_t bytes) { return Map(bytes); }

#endif

}  // namespace

absl::StatusOr<PageBuffer> PageBuffer::Allocate(size_t bytes) {
  if (bytes == 0) return PageBuffer();
  std::byte* data = bytes <= kMaxBytes ? MapFastest(bytes) : nullptr;
  if (data == nullptr) {
    return Error(Reason::kOutOfMemory,
                 "the system refused {} of memory; close other programs or use a smaller model",
                 FormatBytes(static_cast<int64_t>(std::min(bytes, kMaxBytes))));
  }
  return PageBuffer(data, bytes);
}

PageBuffer::~PageBuffer() {
  if (data_ != nullptr) munmap(data_, size_);
}

}  // namespace anelmd
