#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "daemon/platform/host.h"
#include "daemon/platform/sysfs_linux.h"

namespace anelmd {
namespace {

std::vector<int> AllowedCpus() {
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof(allowed), &allowed) == 0;
  const int end = known ? CPU_SETSIZE : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  std::vector<int> cpus;
  for (int cpu = 0; cpu < end; ++cpu) {
    if (!known || CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus;
}

}  // namespace

int DefaultThreadCount() {
  const double cores = CountPhysicalCores("/", PerformanceCpus("/", AllowedCpus()));
  // Rounded down: a step waits for its slowest thread, so one throttled thread stalls them all.
  return std::max(1, static_cast<int>(std::min(cores, CgroupCpuQuota("/").value_or(cores))));
}

int64_t PhysicalMemoryBytes() {
  const int64_t installed = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  return std::min(installed, CgroupMemoryLimit("/").value_or(installed));
}

void NameThisThread(const char* name) { prctl(PR_SET_NAME, name); }

}  // namespace anelmd
