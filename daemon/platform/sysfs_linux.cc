#include "daemon/platform/sysfs_linux.h"

#include <algorithm>
#include <fstream>
#include <set>
#include <string>
#include <vector>

namespace anelmd {
namespace {

namespace fs = std::filesystem;

// The folders of this process's cgroups and their ancestors. Some may not exist: a container can
// have its own cgroup mounted at the top, while /proc gives the path that the host sees.
std::vector<fs::path> CgroupFolders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;  // empty in version 2
  std::string group;
  while (std::getline(memberships, id, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, group)) {
    const bool listed = ("," + controllers + ",").find("," + controller + ",") != std::string::npos;
    if (!controllers.empty() && !listed) continue;
    folders.push_back(root / "sys/fs/cgroup" / (listed ? controller : ""));
    for (const fs::path& part : fs::path(group).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

// 0 for a missing file, and for the word "max".
int64_t ReadNumber(const fs::path& path) {
  int64_t number = 0;
  std::ifstream(path) >> number;
  return number;
}

template <typename Number>
void Tighten(std::optional<Number>& limit, Number candidate) {
  if (candidate > 0 && (!limit || candidate < *limit)) limit = candidate;
}

// Whether a file such as "0-3,8" names the CPU.
bool ListsCpu(const fs::path& path, int cpu) {
  std::ifstream list(path);
  for (int first = 0; list >> first; list.ignore()) {
    int last = first;
    if (list.peek() == '-') list.ignore() >> last;
    if (first <= cpu && cpu <= last) return true;
  }
  return false;
}

}  // namespace

// Intel lists its efficiency cores, and Arm rates every core.
std::vector<int> PerformanceCpus(const fs::path& root, std::span<const int> cpus) {
  const auto capacity = [&root](int cpu) {
    return ReadNumber(root / ("sys/devices/system/cpu/cpu" + std::to_string(cpu)) / "cpu_capacity");
  };
  int64_t best = 0;
  for (const int cpu : cpus) best = std::max(best, capacity(cpu));
  std::vector<int> fast(cpus.begin(), cpus.end());
  std::erase_if(fast, [&](int cpu) {
    return 2 * capacity(cpu) < best || ListsCpu(root / "sys/devices/cpu_atom/cpus", cpu);
  });
  if (fast.empty()) fast.assign(cpus.begin(), cpus.end());
  return fast;
}

int CountPhysicalCores(const fs::path& root, std::span<const int> cpus) {
  std::set<std::string> cores;
  for (const int cpu : cpus) {
    std::string siblings = std::to_string(cpu);
    std::ifstream(root / ("sys/devices/system/cpu/cpu" + siblings) /
                  "topology/thread_siblings_list") >>
        siblings;
    cores.insert(siblings);
  }
  return static_cast<int>(cores.size());
}

std::optional<double> CgroupCpuQuota(const fs::path& root) {
  std::optional<double> tightest;
  for (const fs::path& folder : CgroupFolders(root, "cpu")) {
    int64_t quota = 0;
    int64_t period = 0;
    if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
      quota = ReadNumber(folder / "cpu.cfs_quota_us");
      period = ReadNumber(folder / "cpu.cfs_period_us");
    }
    if (period > 0) Tighten(tightest, static_cast<double>(quota) / static_cast<double>(period));
  }
  return tightest;
}

std::optional<int64_t> CgroupMemoryLimit(const fs::path& root) {
  std::optional<int64_t> tightest;
  for (const fs::path& folder : CgroupFolders(root, "memory")) {
    Tighten(tightest, ReadNumber(folder / "memory.max"));
    Tighten(tightest, ReadNumber(folder / "memory.limit_in_bytes"));
  }
  return tightest;
}

}  // namespace anelmd
