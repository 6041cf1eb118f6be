// Each memcpy() and free() inside a library that is not built for ThreadSanitizer would look
// unordered, so it is told to ignore them all. The linker sends those of our own code here, where
// they count again.

#include <cstddef>

extern "C" {

void __tsan_read_range_pc(const void* start, size_t bytes, void* caller);
void __tsan_write_range_pc(void* start, size_t bytes, void* caller);
void* __real___tsan_memmove(void* to, const void* from, size_t bytes);
void* __real___tsan_memset(void* to, int value, size_t bytes);
void __real__ZdlPvm(void* object, size_t bytes);

const char* __tsan_default_options() { return "ignore_interceptors_accesses=1"; }

void* __wrap___tsan_memmove(void* to, const void* from, size_t bytes) {
  __tsan_read_range_pc(from, bytes, __builtin_return_address(0));
  __tsan_write_range_pc(to, bytes, __builtin_return_address(0));
  return __real___tsan_memmove(to, from, bytes);
}

[[gnu::alias("__wrap___tsan_memmove")]] void* __wrap___tsan_memcpy(void*, const void*, size_t);

void* __wrap___tsan_memset(void* to, int value, size_t bytes) {
  __tsan_write_range_pc(to, bytes, __builtin_return_address(0));
  return __real___tsan_memset(to, value, bytes);
}

// operator delete
void __wrap__ZdlPvm(void* object, size_t bytes) {
  if (object != nullptr) __tsan_write_range_pc(object, bytes, __builtin_return_address(0));
  __real__ZdlPvm(object, bytes);
}
}
