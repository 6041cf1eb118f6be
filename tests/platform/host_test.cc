#include "daemon/platform/host.h"

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <string>

#include "daemon/base/units.h"
#include "daemon/platform/environment.h"
#include "daemon/platform/memory.h"
#include "daemon/platform/process.h"
#include "daemon/platform/thread.h"
#include "tests/support/status_matchers.h"

namespace anelmd {
namespace {

using test::FailsWith;
using test::Must;

TEST(PageBufferTest, IsZeroedAlignedAndWritableToItsEnd) {
  for (const size_t size : {int64_t{1}, int64_t{5000}, 2 * kMiB, 3 * kMiB + 1}) {
    const PageBuffer buffer = Must(PageBuffer::Allocate(size));
    ASSERT_EQ(buffer.size(), size);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % sysconf(_SC_PAGESIZE), 0U);
    EXPECT_EQ(std::count(buffer.data(), buffer.data() + size, std::byte{0}), size);
    std::fill_n(buffer.data(), size, std::byte{1});
  }
}

TEST(PageBufferTest, ItsBytesSurviveAMove) {
  PageBuffer target = Must(PageBuffer::Allocate(0));
  {
    PageBuffer source = Must(PageBuffer::Allocate(10));
    source.data()[9] = std::byte{7};
    target = std::move(source);
  }
  EXPECT_EQ(target.data()[9], std::byte{7});
}

TEST(PageBufferTest, AnImpossibleSizeIsAnError) {
  EXPECT_TRUE(FailsWith(PageBuffer::Allocate(size_t{1} << 59), Reason::kOutOfMemory, "refused"));
  EXPECT_TRUE(FailsWith(PageBuffer::Allocate(SIZE_MAX), Reason::kOutOfMemory, "refused"));
}

TEST(ThreadTest, HasItsNameAndADeepStackAndIsJoinedWhenDestroyed) {
  std::array<char, 64> name = {};
  {
    const Thread thread = Must(Thread::Start("deep", [&] {
      volatile char frame[6 * kMiB];
      for (size_t i = sizeof(frame); i > 0; i -= kKiB) frame[i - 1] = 1;
      pthread_getname_np(pthread_self(), name.data(), name.size());
    }));
  }
  EXPECT_STREQ(name.data(), "deep");
}

TEST(ProcessDeathTest, TheFirstStopSignalIsWaitedForAndTheSecondEndsTheProcess) {
  const auto run = [] {
    BlockStopSignals();
    kill(getpid(), SIGPIPE);
    kill(getpid(), SIGINT);
    fmt::print(stderr, "got {}\n", WaitForStopSignal());
    UnblockStopSignals();
    kill(getpid(), SIGTERM);
  };
  EXPECT_EXIT(run(), testing::KilledBySignal(SIGTERM), "got SIGINT");
}

TEST(ProcessDeathTest, RaisesALowLimitOnOpenFiles) {
  const auto run = [] {
    rlimit limit = {.rlim_cur = 64, .rlim_max = 200};
    setrlimit(RLIMIT_NOFILE, &limit);
    RaiseOpenFileLimit();
    getrlimit(RLIMIT_NOFILE, &limit);
    std::_Exit(static_cast<int>(limit.rlim_cur));
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(200), "");
}

TEST(EnvironmentTest, AnEmptyVariableOrARelativeXdgFolderCountsAsUnset) {
  const Environment environment({{"HOME", "/h"}, {"EMPTY", ""}, {"NEAR", "x"}, {"FAR", "/x"}});
  EXPECT_EQ(environment.Get("EMPTY"), std::nullopt);
  EXPECT_EQ(Must(environment.XdgFolder("NEAR", ".cache")), "/h/.cache");
  EXPECT_EQ(Must(environment.XdgFolder("FAR", ".cache")), "/x");
}

TEST(EnvironmentTest, CopiesTheProcessesVariables) {
  setenv("ANELM_TEST_VARIABLE", "a=b", 1);
  EXPECT_EQ(Environment::OfThisProcess().Get("ANELM_TEST_VARIABLE"), "a=b");
}

}  // namespace
}  // namespace anelmd
