#include <pthread.h>
#include <sys/sysctl.h>

#include <algorithm>

#include "daemon/platform/host.h"

namespace anelmd {
namespace {

// 0 if the system lacks the name.
template <typename Number>
Number ReadSysctl(const char* name) {
  Number value = 0;
  size_t size = sizeof(value);
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
}

}  // namespace

int DefaultThreadCount() {
  // Level 0 is the fastest kind of core.
  const int fastest = ReadSysctl<int>("hw.perflevel0.physicalcpu");
  return fastest > 0 ? fastest : std::max(1, ReadSysctl<int>("hw.physicalcpu"));
}

int64_t PhysicalMemoryBytes() { return ReadSysctl<int64_t>("hw.memsize"); }

void NameThisThread(const char* name) { pthread_setname_np(name); }

}  // namespace anelmd
