#pragma once

// The system's Abseil and gRPC are not built for ThreadSanitizer, which therefore cannot see how
// they order threads. Our definitions take the place of theirs, tell it, and call the originals.

#include <dlfcn.h>

extern "C" void __tsan_acquire(const void* object);
extern "C" void __tsan_release(const void* object);

namespace annotations {

// The library's definition of the function that calls this.
template <typename Signature>
[[gnu::noinline]] Signature* Original() {
  Dl_info caller{};
  dladdr(__builtin_return_address(0), &caller);
  return reinterpret_cast<Signature*>(dlsym(RTLD_NEXT, caller.dli_sname));
}

inline void Acquire(const void* object) { __tsan_acquire(object); }
inline void Release(const void* object) { __tsan_release(object); }

}  // namespace annotations
