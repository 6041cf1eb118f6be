#include <gmock/gmock.h>
#include <sched.h>
#include <sys/mman.h>

#include <fstream>
#include <iterator>
#include <set>
#include <string>
#include <vector>

#include "daemon/base/units.h"
#include "daemon/platform/environment.h"
#include "daemon/platform/host.h"
#include "daemon/platform/memory.h"
#include "daemon/platform/sysfs_linux.h"
#include "daemon/platform/thread.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd {
namespace {

using test::Must;

TEST(LinuxTest, DefaultPathsFollowXdg) {
  const Environment plain(Environment::Variables{{"HOME", "/h"}});
  EXPECT_EQ(Must(plain.DefaultSocket()), "/h/.local/state/anelm/anelm.sock");
  EXPECT_EQ(Must(plain.DefaultStateDir()), "/h/.local/state/anelm");
  EXPECT_EQ(Must(plain.DefaultConfigFile()), "/h/.config/anelm/config.toml");
  const Environment xdg(
      {{"XDG_RUNTIME_DIR", "/r"}, {"XDG_STATE_HOME", "/s"}, {"XDG_CONFIG_HOME", "/c"}});
  EXPECT_EQ(Must(xdg.DefaultSocket()), "/r/anelm/anelm.sock");
  EXPECT_EQ(Must(xdg.DefaultStateDir()), "/s/anelm");
  EXPECT_EQ(Must(xdg.DefaultConfigFile()), "/c/anelm/config.toml");
}

TEST(LinuxTest, HyperthreadsOfOneCoreCountOnce) {
  const test::TempDir root;
  for (int cpu = 0; cpu < 4; ++cpu) {
    root.Write(fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu),
               cpu % 2 == 0 ? "0,2\n" : "1,3\n");
  }
  EXPECT_EQ(CountPhysicalCores(root.path(), std::vector{0, 1, 2, 3}), 2);
  EXPECT_EQ(CountPhysicalCores(root.path(), std::vector{0, 2}), 1);
  EXPECT_EQ(CountPhysicalCores(root.path(), std::vector{7, 8, 9}), 3);  // not described
}

TEST(LinuxTest, EfficiencyCoresCountOnlyWhenThereAreNoOthers) {
  const test::TempDir intel;
  const std::vector all = {0, 1, 2, 3, 4, 5};
  EXPECT_EQ(PerformanceCpus(intel.path(), all), all);
  intel.Write("sys/devices/cpu_atom/cpus", "1,3-4\n");
  EXPECT_EQ(PerformanceCpus(intel.path(), all), (std::vector{0, 2, 5}));
  EXPECT_EQ(PerformanceCpus(intel.path(), std::vector{3, 4}), (std::vector{3, 4}));

  const test::TempDir arm;
  for (const auto& [cpu, capacity] : {std::pair{0, "410\n"}, {1, "870\n"}, {2, "1024\n"}}) {
    arm.Write(fmt::format("sys/devices/system/cpu/cpu{}/cpu_capacity", cpu), capacity);
  }
  EXPECT_EQ(PerformanceCpus(arm.path(), std::vector{0, 1, 2}), (std::vector{1, 2}));
  EXPECT_EQ(PerformanceCpus(arm.path(), std::vector{0}), std::vector{0});
}

TEST(LinuxTest, TheTightestCgroupV2LimitOnTheWayUpApplies) {
  const test::TempDir root;
  root.Write("proc/self/cgroup", "0::/outer/inner\n");
  root.Write("sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
  root.Write("sys/fs/cgroup/outer/inner/memory.max", "max\n");
  EXPECT_EQ(CgroupCpuQuota(root.path()), std::nullopt);
  EXPECT_EQ(CgroupMemoryLimit(root.path()), std::nullopt);
  root.Write("sys/fs/cgroup/outer/cpu.max", "250000 100000\n");
  root.Write("sys/fs/cgroup/outer/memory.max", "8000\n");
  root.Write("sys/fs/cgroup/outer/inner/memory.max", "5000\n");
  EXPECT_EQ(CgroupCpuQuota(root.path()), 2.5);
  EXPECT_EQ(CgroupMemoryLimit(root.path()), 5000);
}

TEST(LinuxTest, ACgroupV1ContainerSeesItsLimitsAtTheTop) {
  const test::TempDir root;
  root.Write("proc/self/cgroup", "5:cpuset:/\n4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n");
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(CgroupCpuQuota(root.path()), std::nullopt);
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n");
  EXPECT_EQ(CgroupCpuQuota(root.path()), 0.5);
  EXPECT_EQ(CgroupMemoryLimit(root.path()), 4096);
}

TEST(LinuxTest, OneAllowedCpuMeansOneThread) {
  int count = 0;
  Must(Thread::Start("pinned", [&] {
    cpu_set_t one = {};
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof(one), &one) == 0) count = DefaultThreadCount();
  })).Join();
  EXPECT_EQ(count, 1);
}

TEST(LinuxTest, CpuFeaturesAgreeWithTheKernel) {
  std::ifstream description("/proc/cpuinfo");
  const std::set<std::string> words(std::istream_iterator<std::string>(description), {});
  const auto has = [&](auto... names) { return (words.contains(names) && ...); };
  const CpuFeatures features = DetectCpuFeatures();
  EXPECT_EQ(features.avx2, has("avx2", "fma", "f16c"));
  EXPECT_EQ(features.avx512, has("avx512f", "avx512bw", "avx512dq", "avx512vl"));
  EXPECT_EQ(features.avx512_vnni, has("avx512_vnni"));
  EXPECT_EQ(features.neon_dot, has("asimddp"));
}

TEST(LinuxTest, ALargeBufferIsAlignedForHugePagesAndUnmappedWhenDestroyed) {
  PageBuffer buffer = Must(PageBuffer::Allocate(5 * kMiB + 1));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % (2 * kMiB), 0U);
  std::byte* last_page = buffer.data() + 5 * kMiB;
  unsigned char resident = 0;
  EXPECT_EQ(mincore(last_page, 1, &resident), 0);
  buffer = PageBuffer();
  EXPECT_EQ(mincore(last_page, 1, &resident), -1);
}

}  // namespace
}  // namespace anelmd
