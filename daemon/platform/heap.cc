#include "daemon/platform/heap.h"

#ifdef __APPLE__
#include <malloc/malloc.h>
#else
#include <malloc.h>
#endif

namespace anelmd {

void KeepHeapLean() {
#ifdef __GLIBC__
  mallopt(M_TRIM_THRESHOLD, 2 << 20);
  // The line above stops this from growing by itself, and rows of logits should not be mapped.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  // A small block in a fast bin keeps all below it from joining the top.
  mallopt(M_MXFAST, 0);
  // The default is eight heaps to a core. Calls' threads come and go among them, so each would
  // creep up to the most that it ever held. With only one, calls that tokenize queue for its lock.
  mallopt(M_ARENA_MAX, 4);
#endif
}

void ReturnFreedMemory() {
#if defined(__APPLE__)
  malloc_zone_pressure_relief(nullptr, 0);
#elif defined(__GLIBC__)
  malloc_trim(0);
#endif
}

}  // namespace anelmd
