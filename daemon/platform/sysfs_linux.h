#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

// What Linux's /proc and /sys say of this process. `root` is "/" except in tests.
namespace anelmd {

// Those of these logical CPUs that are not efficiency cores, or all of them if none is left.
std::vector<int> PerformanceCpus(const std::filesystem::path& root, std::span<const int> cpus);

// How many physical cores these logical CPUs lie on.
int CountPhysicalCores(const std::filesystem::path& root, std::span<const int> cpus);

// The tightest CPU quota of the cgroup and its ancestors, in CPUs. Reads versions 1 and 2.
std::optional<double> CgroupCpuQuota(const std::filesystem::path& root);

// The tightest memory limit, likewise.
std::optional<int64_t> CgroupMemoryLimit(const std::filesystem::path& root);

}  // namespace anelmd
