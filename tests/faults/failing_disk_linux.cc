// Preloaded, it fails the calls that change files, SQLite's included. ANELM_FAILING_DISK names a
// file that holds a Control, and only paths within that file's folder are affected.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

namespace {

// The test and the daemon both map it.
struct Control {
  std::atomic<int32_t> calls;  // so far
  int32_t first, last;         // of those that fail, counted from 1
  int32_t error;
};

template <typename Function>
Function* Real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

Control* MapControl(const char* file) {
  const int fd = Real<int(const char*, int, ...)>("open")(file, O_RDWR | O_CLOEXEC);
  void* const memory = mmap(nullptr, sizeof(Control), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (memory == MAP_FAILED) std::abort();
  close(fd);
  return static_cast<Control*>(memory);
}

bool Fails(std::string_view path) {
  static const char* const file = std::getenv("ANELM_FAILING_DISK");
  static Control& control = *MapControl(file);
  if (!path.starts_with(std::string_view(file, std::strrchr(file, '/') + 1))) return false;
  const int32_t call = ++control.calls;
  if (call < control.first || call > control.last) return false;
  errno = control.error;
  return true;
}

bool Fails(int fd) {
  std::array<char, 4096> path{};
  const std::string link = "/proc/self/fd/" + std::to_string(fd);
  return fd > STDERR_FILENO && readlink(link.c_str(), path.data(), path.size() - 1) > 0 &&
         Fails(path.data());
}

}  // namespace

// The C library's headers give the parameters reserved names.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

// Defines `name`, which fails if `subject`, a path or a descriptor, is due to.
#define FAILING(result, name, subject, parameters, ...)                       \
  extern "C" result name parameters {                                         \
    return Fails(subject) ? -1 : Real<result parameters>(#name)(__VA_ARGS__); \
  }

FAILING(ssize_t, write, fd, (int fd, const void* data, size_t size), fd, data, size)
FAILING(ssize_t, pwrite, fd, (int fd, const void* data, size_t size, off_t at), fd, data, size, at)
FAILING(ssize_t, pwrite64, fd, (int fd, const void* data, size_t size, off64_t at), fd, data, size,
        at)
FAILING(int, fsync, fd, (int fd), fd)
FAILING(int, fdatasync, fd, (int fd), fd)
FAILING(int, ftruncate, fd, (int fd, off_t size) noexcept, fd, size)
FAILING(int, ftruncate64, fd, (int fd, off64_t size) noexcept, fd, size)
FAILING(int, mkdir, path, (const char* path, mode_t mode) noexcept, path, mode)
FAILING(int, rename, to, (const char* from, const char* to) noexcept, from, to)
FAILING(int, symlink, to, (const char* from, const char* to) noexcept, from, to)

#define FAILING_OPEN(name)                                             \
  extern "C" int name(const char* path, int flags, ...) {              \
    va_list rest;                                                      \
    va_start(rest, flags);                                             \
    const bool creates = (flags & O_CREAT) != 0;                       \
    const mode_t mode = creates ? va_arg(rest, mode_t) : 0;            \
    va_end(rest);                                                      \
    if (creates && Fails(path)) return -1;                             \
    return Real<int(const char*, int, ...)>(#name)(path, flags, mode); \
  }

FAILING_OPEN(open)
FAILING_OPEN(open64)

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
